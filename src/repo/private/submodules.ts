import { join, relative, resolve } from 'node:path';
import { digest } from '../../base/ids.ts';
import { contains, realPath, tryLstat } from '../../base/paths.ts';
import type { Repo } from './repo.ts';
import { emptyRepoState, type State } from './state.ts';
import { entriesOf, readString } from './untrusted.ts';

/* Each submodule is a repository of its own, in `modules/` of its worktree's metadata. */

const DEEPEST_NAME = 12;

/** The git directories in a `modules` folder. A submodule's name may hold slashes. */
export function modulesIn(folder: string, depth = 0): string[] {
  return entriesOf(folder).flatMap((entry) => {
    const path = join(folder, entry.name);
    if (!entry.isDirectory() || depth > DEEPEST_NAME) return [];
    return tryLstat(join(path, 'HEAD')) ? path : modulesIn(path, depth + 1);
  });
}

/** The worktree that a submodule's config names, if that lies in `top`. `gitDir` is where the config was written. */
export function worktreeNamed(config: string, gitDir: string, top: string): string | undefined {
  const named = /^\s*worktree = "?(.+?)"?$/m.exec(Buffer.from(config, 'latin1').toString())?.[1];
  const folder = named && realPath(resolve(gitDir, named));
  return folder && folder !== top && contains(top, folder) ? folder : undefined;
}

/** The submodule whose git directory is at `path` in that of `parent`. One that the guest has not had yet is filled. */
export function submoduleAt(parent: Repo, path: string, all: State): Repo {
  const host = join(parent.host, path);
  const key = relative(all.workspace.gitDir, host);
  const hostConfig = readString(join(host, 'config'), 'latin1') ?? '';
  all.repos[key] ??= emptyRepoState();
  const stage = all.repos[key].checkouts['.'] ? parent.stage : 'fill';
  return {
    ...parent,
    host,
    guest: join(parent.guest, path),
    view: join(parent.view, path),
    staging: join(parent.staging, '..', digest(key)),
    worktree: worktreeNamed(hostConfig, host, parent.top),
    record: undefined,
    isSubmodule: true,
    hostConfig,
    state: all.repos[key],
    stage,
  };
}

export function submodulesOf(repo: Repo, all: State): Repo[] {
  const folders = Object.keys(repo.state.checkouts).flatMap((key) => modulesIn(join(repo.host, key, 'modules')));
  return folders.map((folder) => submoduleAt(repo, relative(repo.host, folder), all));
}
