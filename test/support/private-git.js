import { importSource } from './source.js';
import { until } from './wait.js';

const { privateGitOf } = await importSource('model/private-git.ts');
const { hasChanged } = await importSource('repo/private/changes.ts');

export function privateGit(world, worktree = world.worktree, gitDir = world.gitDir) {
  return privateGitOf(world.stateDir, { worktree, gitDir });
}

/** Waits until a live task's passes have nothing left to do. */
export function untilCarried(world, worktree, gitDir) {
  const { folder } = privateGit(world, worktree, gitDir);
  return until('no pass is due', () => !hasChanged(folder));
}
