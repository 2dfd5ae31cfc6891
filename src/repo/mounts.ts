import { join, relative } from 'node:path';
import { Exit, Failure } from '../base/failure.ts';
import { contains, realPath, tryLstat } from '../base/paths.ts';
import type { GitMounts } from '../model/plan.ts';
import { GIT_VIEW, privateGitOf } from '../model/private-git.ts';
import type { Mount, Spec } from '../model/spec.ts';
import type { Workspace } from '../model/workspace.ts';

export interface WorkspaceMounts {
  mounts: Mount[];
  git?: GitMounts;
}

/** An object store, with the folder beside it in which git-lfs looks too. */
function withLargeFiles(store: string): string[] {
  const lfs = join(store, '..', 'lfs', 'objects');
  return tryLstat(lfs) && realPath(lfs) === lfs ? [store, lfs] : [store];
}

/** The worktree, with a private git directory in the place of the host's. That one is never writable. */
export function workspaceMounts(
  stateDir: string,
  workspace: Workspace,
  { readOnly = false, isApp }: Spec,
): WorkspaceMounts {
  const { worktree, gitDir, record, borrowed } = workspace;
  const files = [
    { path: worktree, readOnly },
    ...borrowed.flatMap(withLargeFiles).map((path) => ({ path, readOnly: true })),
  ];
  if (gitDir === undefined) return { mounts: files };
  if (readOnly) return { mounts: [...files, ...(contains(worktree, gitDir) ? [] : [{ path: gitDir, readOnly }])] };
  const pointer = join(worktree, '.git');
  const pinned = pointer === gitDir ? [] : [{ path: pointer, source: pointer, readOnly: true }];
  if (isApp) return { mounts: [...files, { path: gitDir, readOnly: true }, ...pinned] };
  const source = privateGitOf(stateDir, { worktree, gitDir }).gitDir;
  const needsOnlyObjects = record !== undefined && !tryLstat(join(record, 'modules')) && !contains(worktree, gitDir);
  return {
    mounts: [
      ...files,
      { path: gitDir, source, readOnly: false },
      { path: GIT_VIEW, source: gitDir, readOnly: true },
      ...pinned,
    ],
    git: {
      gitDir,
      source,
      view: GIT_VIEW,
      head: relative(gitDir, join(record ?? gitDir, 'HEAD')),
      stores: needsOnlyObjects ? withLargeFiles(join(gitDir, 'objects')) : undefined,
    },
  };
}

/** The operator's `--mount` settings, at their real paths. */
export function extraMounts(mounts: Mount[]): Mount[] {
  return mounts.map(({ path, readOnly }) => {
    if (tryLstat(realPath(path))) return { path: realPath(path), readOnly };
    throw new Failure(Exit.usage, `--mount ${path} does not exist.`, 'Create it, or correct the setting.');
  });
}
