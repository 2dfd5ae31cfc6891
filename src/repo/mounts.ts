import { join } from 'node:path';
import { Exit, Failure } from '../base/failure.ts';
import { contains, realPath, tryLstat } from '../base/paths.ts';
import type { SandboxRequest } from '../model/plan.ts';
import type { Mount } from '../model/spec.ts';
import type { Workspace } from '../model/workspace.ts';
import { nestedRecords } from './records.ts';

export interface WorkspaceMounts {
  mounts: Mount[];
  /** Where the records of all worktrees are. The guest may change only its own, and each backend does what it can. */
  records?: SandboxRequest['records'];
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
    records:
      gitDir && !readOnly && tryLstat(folder)?.isDirectory()
        ? { folder, nested: nestedRecords(gitDir, worktree) }
        : undefined,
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
