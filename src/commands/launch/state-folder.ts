import { setTimeout as sleep } from 'node:timers/promises';
import { withBranchLock } from '../../agents/folder.ts';
import { beginTurn, freeFolder, lastFolderOf, type Turn } from '../../agor/conversation.ts';
import { lookUpSession } from '../../agor/session.ts';
import type { Task } from '../../agor/task.ts';
import { isAlive } from '../../base/processes.ts';
import { type Lease, listLeases } from '../../lease/lease.ts';
import { inStateDir } from '../../lease/owner.ts';
import type { HostFindings } from './plan.ts';

/** Agor sends a queued prompt when the executor reports, which is just before it exits. */
const EXIT_MS = 5000;
const TEARDOWN_MS = 60_000;

/** A spare has a folder mounted, but nothing runs in it until a task has claimed it. */
function holderOf(leases: Lease[], folder: string | undefined): Lease | undefined {
  return leases.find(
    ({ kind, stateFolder, plan }) =>
      kind !== 'spare' &&
      folder !== undefined &&
      (stateFolder === folder || plan?.mounts.some(({ path }) => path === folder)),
  );
}

/** Waits for the sandbox of the session's last turn to go, so that its last words are kept and its folder is free. */
async function afterLastTurn(stateDir: string, turn: Turn): Promise<void> {
  const folder = lastFolderOf(stateDir, turn);
  for (const start = Date.now(); ; await sleep(50)) {
    const holder = holderOf(listLeases(stateDir).leases, folder);
    const patienceMs = holder?.closing && isAlive(holder.owner) ? TEARDOWN_MS : EXIT_MS;
    if (!holder || Date.now() - start > patienceMs) return;
  }
}

/**
 * Finds a state folder for this task, with its conversation in it. `lease` must put the folder into a lease, which
 * keeps every other task out of it. If it refuses the task, no folder has changed.
 */
export async function withStateFolder<T>(
  task: Task,
  stateDir: string,
  { workspace, session, openCode }: HostFindings,
  lease: (folder: string | undefined) => Promise<T>,
): Promise<T> {
  if (!workspace) return lease(undefined);
  const parentId = session?.forkedFrom;
  const turn: Turn = {
    user: task.user,
    worktree: workspace.worktree,
    sessionId: task.sessionId,
    session,
    parent: parentId === undefined ? undefined : { id: parentId, session: await lookUpSession(task, parentId) },
    takeOver: (ledger, folder) => openCode?.takeOver(ledger, folder),
  };
  await afterLastTurn(stateDir, turn);
  return inStateDir(stateDir, () =>
    withBranchLock(stateDir, turn.worktree, async () => {
      const { leases } = listLeases(stateDir);
      const folder = freeFolder(stateDir, turn, (candidate) => holderOf(leases, candidate) !== undefined);
      const leased = await lease(folder);
      beginTurn(stateDir, folder, turn);
      return leased;
    }),
  );
}
