import { asFailure } from '../base/failure.ts';
import { Log } from '../base/log.ts';
import { waitFor } from '../base/wait.ts';
import { openPort } from '../gate/port.ts';
import type { LeaseHandle } from '../lease/handle.ts';
import { type Lease, leasesDir, listLeases, readLease } from '../lease/lease.ts';
import { takeLease } from '../lease/owner.ts';
import { withLock } from '../model/lock.ts';
import { newLogPath } from '../model/log-files.ts';
import { secretsIn } from '../model/plan.ts';
import { valuesOf } from '../model/secrets.ts';
import { passOver } from '../protocol/debug.ts';
import { createSandbox } from './create.ts';
import { readOrder } from './keeper.ts';
import { isShortOfMemory, makeRoom } from './spare-room.ts';
import type { SpareOrder } from './spares.ts';
import { holdTransport, planStandby } from './standby.ts';

/*
 * The keeper of one spare. It owns the lease until a task claims it, so its exit is the spare's end. After the claim it
 * only passes the transport's streams on.
 */

const CLAIMED = 'a task has claimed it';

function record(lease: LeaseHandle, more: Partial<NonNullable<Lease['spare']>>): Promise<void> {
  return lease.whileOpen(({ spare }, save) => {
    if (!spare) return;
    Object.assign(spare, more);
    save();
  });
}

function takeSlot({ stateDir, plan, worktree, slot, follows, fingerprint, about }: SpareOrder, log: Log) {
  const isInUse = () =>
    listLeases(stateDir).leases.some(({ name, stateFolder }) => stateFolder === slot && name !== follows);
  return withLock(stateDir, 'spares', async () => {
    const obstacle = await makeRoom(stateDir, slot);
    if (obstacle) return log.note(`no spare is made, because ${obstacle}.`);
    const spare = { slot, fingerprint, about, ready: false, expiresAt: 0 };
    const { lease } = await takeLease(stateDir, { name: plan.name, kind: 'spare', worktree, logFile: log.file, spare });
    return isInUse() ? log.note('no spare is made, because the next turn has begun.') : lease;
  });
}

/** Resolves with why the wait is over. */
function untilWanted({ stateDir, name }: LeaseHandle, expiresAt: number): Promise<string> {
  return waitFor(leasesDir(stateDir), () => {
    const lease = readLease(stateDir, name);
    if (!lease || lease.closing) return 'it was removed';
    if (lease.kind === 'task') return CLAIMED;
    if (Date.now() >= expiresAt) return 'its time is up';
    return isShortOfMemory() ? 'the host is short of memory' : undefined;
  });
}

async function keepSpare(order: SpareOrder, log: Log): Promise<void> {
  const lease = await takeSlot(order, log);
  if (!lease) return;
  const standby = await planStandby(order.stateDir, order.plan, order.job);
  const { plan } = standby;
  log.secrets.hide(...valuesOf(secretsIn(plan)));
  log.note(`sandbox ${plan.name} is a spare.`);
  const port = plan.guest.channel && (await openPort(plan.runDir, plan.guest.channel.port));
  await createSandbox(lease, plan, log);
  const { held, loaded, ended } = await holdTransport(lease, standby, log);
  const expiresAt = Date.now() + order.lifeMs;
  await record(lease, { ready: true, expiresAt, held });
  loaded.then(() => record(lease, { isLoaded: true })).catch(passOver("a spare's lease"));
  const reason = await untilWanted(lease, expiresAt);
  log.note(`the spare waits no longer, because ${reason}.`);
  // A task that has claimed the sandbox is waiting for the port.
  port?.close();
  if (reason === CLAIMED) await ended;
}

/** `agor-sandbox _spare`. */
export async function runSpareKeeper(): Promise<number> {
  const order = readOrder((json) => json as SpareOrder | undefined);
  const log = new Log(newLogPath(order.stateDir, 'prewarm'));
  await keepSpare(order, log).catch((error) => log.note(asFailure(error).message));
  log.flush();
  return 0;
}
