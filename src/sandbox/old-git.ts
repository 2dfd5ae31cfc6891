import { join } from 'node:path';
import { listDir, removeTree } from '../base/files.ts';
import { tryLstat } from '../base/paths.ts';
import { listLeases } from '../lease/lease.ts';
import { withLock } from '../model/lock.ts';
import { privateGitOf, privateGitsDir } from '../model/private-git.ts';
import { KEPT_MS } from '../repo/private/host-refs.ts';
import { readState } from '../repo/private/private-git.ts';

/** Removes the private git directories of worktrees that are gone or `forgotten`, and what has been long in quarantine. */
export async function removeOldGit(stateDir: string, forgotten: string[]): Promise<void> {
  const inside = (folder: string) => listDir(folder).map((name) => join(folder, name));
  const isOld = (path: string) => Date.now() - (tryLstat(path)?.mtimeMs ?? Date.now()) > KEPT_MS;
  for (const folder of inside(privateGitsDir(stateDir))) {
    const workspace = readState(folder)?.workspace;
    if (!workspace || (tryLstat(workspace.worktree) && !forgotten.includes(workspace.worktree))) continue;
    const { lock, mark } = privateGitOf(stateDir, workspace);
    await withLock(stateDir, lock, () => {
      const isMounted = listLeases(stateDir).leases.some(({ worktree }) => worktree === workspace.worktree);
      if (!isMounted && !tryLstat(mark)) removeTree(folder);
    });
  }
  for (const folder of inside(join(stateDir, 'quarantine')).filter(isOld)) removeTree(folder);
}
