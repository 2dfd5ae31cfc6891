import { writeFileSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { contains, expandPath } from '../base/paths.ts';
import type { Workspace } from '../model/workspace.ts';
import { isShown } from '../settings/paths.ts';
import type { Settings } from '../settings/settings.ts';
import type { Showing } from './instructions.ts';
import { cleanConfig, settingsCopier } from './settings-copy.ts';
import type { Place, UserSettings } from './tool.ts';

export interface StageRequest {
  known: UserSettings;
  folders: Pick<Place, 'host' | 'guest'>;
  state: string;
  workspace: Workspace | undefined;
  /** It gets the copies of what is in the tool's folder. The others go beside it. */
  stage: string;
  canBind: boolean;
}

/** Copies the user's settings to the guest's read-only folder. Returns what shows them at their other places. */
export function stageSettings(
  sources: string[],
  { known, folders, state, workspace, stage, canBind }: StageRequest,
  settings: Settings,
): Showing {
  const result: Showing = { links: [], binds: [] };
  const place: Place = {
    ...folders,
    workspace: [workspace?.worktree, workspace?.gitDir].flatMap((path) => path ?? []),
    isShown(named) {
      const path = expandPath(named, settings.home, folders.host);
      return isShown(path, settings) || sources.some((top) => contains(top, path));
    },
  };
  const copy = settingsCopier(settings, place.host, known.importing);
  const clean = (...files: string[]) =>
    cleanConfig(files, known.dropped, (config) => known.adapt?.(config, place) ?? config);
  const configs = known.config.map((name) => join(place.host, name)).filter((path) => sources.includes(path));
  if (configs[0]) writeFileSync(join(stage, known.configInGuest ?? basename(configs[0])), clean(...configs));
  // A hook or a setting may name it by its whole path.
  const showAtHostPath = (path: string, target: string) => result.links.push({ path, target, isOptional: true });
  for (const [index, source] of sources.entries()) {
    const name = basename(source);
    if (dirname(source) !== place.host) {
      const [target, isPolicy] = [join(dirname(stage), String(index)), !contains(settings.home, source)];
      copy(source, target, isPolicy ? clean : undefined);
      const path = isPolicy ? source : `~/${relative(settings.home, source)}`;
      if (isPolicy && canBind) result.binds.push({ source: target, path, readOnly: true });
      else result.links.push({ path, target, overrides: !isPolicy });
      if (!isPolicy) showAtHostPath(source, target);
      if (!isPolicy && known.home)
        result.links.push({ path: join(state, known.home, path.slice(1)), target: path, isOptional: true });
    } else if (!configs.includes(source)) {
      copy(source, join(stage, name), known.moreConfig?.test(name) ? clean : undefined);
      showAtHostPath(source, join(stage, name));
    }
  }
  return result;
}
