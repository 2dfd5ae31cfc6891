import { removeTree } from '../base/files.ts';
import { tryLstat } from '../base/paths.ts';
import { homeFolder, listStates, withBranchLock } from './folder.ts';

/**
 * Removes the guests' homes whose worktree has gone, and returns whose they were. An archived branch that comes back
 * has its conversations, and an empty home. The branch's lock keeps a task from starting meanwhile.
 */
export async function reclaimHomes(stateDir: string, mounted: () => Set<string | undefined>, dryRun: boolean) {
  const owners: { user: string; worktree: string }[] = [];
  for (const { folder, user, worktree } of listStates(stateDir)) {
    if (tryLstat(worktree) || !tryLstat(homeFolder(folder))) continue;
    const reclaim = () => {
      if (mounted().has(folder)) return;
      if (!dryRun) removeTree(homeFolder(folder));
      owners.push({ user, worktree });
    };
    await (dryRun ? reclaim() : withBranchLock(stateDir, worktree, reclaim));
  }
  return owners;
}
