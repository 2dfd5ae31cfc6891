import { join } from 'node:path';
import { digest } from '../base/ids.ts';
import { realPath } from '../base/paths.ts';

/** Where a guest sees the host's git directory, read-only. Its private one borrows the objects there. */
export const GIT_VIEW = '/run/agor-sandbox/git';

export interface GitWorkspace {
  worktree: string;
  gitDir: string;
  record?: string;
}

export function privateGitsDir(stateDir: string): string {
  return join(realPath(stateDir), 'git');
}

/** It holds a mark for each private git directory that may have work which the host lacks. */
export function carryingDir(stateDir: string): string {
  return join(stateDir, 'carrying');
}

export interface PrivateGitPlace {
  /** Of this, a guest sees only `gitDir`. */
  folder: string;
  gitDir: string;
  mark: string;
  lock: string;
}

export function privateGitOf(stateDir: string, { worktree, gitDir }: GitWorkspace): PrivateGitPlace {
  const id = digest(worktree, gitDir);
  const folder = join(privateGitsDir(stateDir), id);
  return { folder, gitDir: join(folder, 'private'), mark: join(carryingDir(stateDir), id), lock: `git-${id}` };
}
