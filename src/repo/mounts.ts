import { join } from 'node:path';
import { Exit, Failure } from '../base/failure.ts';
import { contains, linksAlong, realPath, tryLstat } from '../base/paths.ts';
import type { Mount, Settings } from '../settings/settings.ts';
import type { Workspace } from './workspace.ts';

export interface WorkspaceMounts {
  mounts: Mount[];
  /** Where the records of all worktrees are. The guest may change only its own, and each backend does what it can. */
  records?: { folder: string; gitDir: string; worktree: string };
  /** Folders to make first, because only what exists can be mounted. */
  missing: string[];
}

export function workspaceMounts(workspace: Workspace, readOnly: boolean): WorkspaceMounts {
  const { worktree, gitDir, record, borrowed } = workspace;
  const own = [
    worktree,
    ...(gitDir && (record || !contains(worktree, gitDir)) ? [gitDir] : []),
    ...(record ? [record] : []),
  ];
  const hooks =
    gitDir && !readOnly ? [join(gitDir, 'hooks')].filter((path) => tryLstat(path)?.isDirectory() ?? true) : [];
  const folder = join(gitDir ?? '', 'worktrees');
  // git-lfs looks for its objects beside a borrowed store too.
  const lfs = borrowed
    .map((store) => join(store, '..', 'lfs', 'objects'))
    .filter((path) => tryLstat(path) && realPath(path) === path);
  return {
    mounts: [
      ...own.map((path) => ({ path, readOnly })),
      ...[...hooks, ...borrowed, ...lfs].map((path) => ({ path, readOnly: true })),
    ],
    records: gitDir && !readOnly && tryLstat(folder)?.isDirectory() ? { folder, gitDir, worktree } : undefined,
    missing: hooks.filter((path) => !tryLstat(path)),
  };
}

/** The operator's `--mount` settings, at their real paths. */
export function extraMounts(mounts: Mount[]): Mount[] {
  return mounts.map(({ path, readOnly }) => {
    if (tryLstat(realPath(path))) return { path: realPath(path), readOnly };
    throw new Failure(Exit.usage, `--mount ${path} does not exist.`, 'Create it, or correct the setting.');
  });
}

/** Drops repeats, which stop an msb guest from booting, and puts each mount after those that hold it. */
export function orderMounts(mounts: Mount[]): Mount[] {
  const unique = mounts.filter((mount, index) => mounts.findIndex(({ path }) => path === mount.path) === index);
  const outermostFirst = unique.toSorted((a, b) => a.path.length - b.path.length);
  return [...new Set(unique.flatMap((mount) => outermostFirst.filter(({ path }) => contains(path, mount.path))))];
}

/** Paths with the words that a refusal uses for them. */
export type LabelledPaths = [description: string, path: string | undefined][];

/** What no sandbox may see. */
export function privatePaths(settings: Settings): LabelledPaths {
  return [
    ['your home folder', settings.home],
    ["Agor's data home", settings.dataHome],
    ["Agor's settings and database", settings.agorHome],
    ['the state folder', settings.stateDir],
    ['the USAi key file', settings.usaiKeyFile],
    ...settings.secret.map(({ name, file }): LabelledPaths[number] => [`the file of the secret ${name}`, file]),
    ...(settings.keyFolders ?? []).map((folder): LabelledPaths[number] => ["other users' keys", folder]),
  ];
}

function refuseHolding(mounts: Mount[], described: LabelledPaths, fix: string): void {
  for (const [description, path] of described) {
    if (path === undefined) continue;
    const real = realPath(path);
    // A link that lies in a mount can be turned elsewhere, so its own place counts too.
    const places = real === path ? [real] : [real, ...linksAlong(path).map((link) => link.path)];
    const mount = mounts.find((candidate) => places.some((place) => contains(candidate.path, place)));
    if (mount) throw new Failure(Exit.refused, `mounting ${mount.path} would expose ${description} (${path}).`, fix);
  }
}

/** `trusted` is what the host runs or obeys, which a sandbox may read but not change. */
export function checkMounts(mounts: Mount[], secret: LabelledPaths, trusted: LabelledPaths): void {
  refuseHolding(mounts, secret, 'Use a folder that does not contain it.');
  const writable = mounts.filter((mount) => !mount.readOnly);
  refuseHolding(
    writable,
    trusted,
    'The host relies on it, so move it out of that folder or mount the folder with :ro.',
  );
}

/** Whether `--home` or `--mount` gives a guest this path of the host. */
export function isShown(path: string, { homePath, mount }: Settings): boolean {
  const tops = [...homePath, ...mount.map((each) => each.path)];
  return tops.some((top) => contains(top, path) || contains(realPath(top), path));
}
