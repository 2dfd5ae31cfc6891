import { contains, realPath } from '../base/paths.ts';
import type { LabelledPaths } from '../model/spec.ts';
import type { Settings } from './settings.ts';

/** What no sandbox may see. */
export function privatePaths(settings: Settings): LabelledPaths {
  return [
    ['your home folder', settings.home],
    ["Agor's data home", settings.dataHome],
    ["Agor's settings and database", settings.agorHome],
    ['the state directory', settings.stateDir],
    ['the USAi key file', settings.usaiKeyFile],
    ...settings.secret.map(({ name, file }): LabelledPaths[number] => [`the file of the secret ${name}`, file]),
    ...(settings.keyFolders ?? []).map((folder): LabelledPaths[number] => ["other users' keys", folder]),
  ];
}

/** Whether `--home` or `--mount` gives a guest this path of the host. */
export function isShown(path: string, { homePath, mount }: Settings): boolean {
  const tops = [...homePath, ...mount.map((each) => each.path)];
  return tops.some((top) => contains(top, path) || contains(realPath(top), path));
}
