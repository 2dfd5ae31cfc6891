import { driverOf } from '../backends/backends.ts';
import { asFailure } from '../base/failure.ts';
import { inheritedEnv } from '../base/host-env.ts';
import { Log } from '../base/log.ts';
import { openPort } from '../gate/port.ts';
import type { LeaseHandle } from '../lease/handle.ts';
import { type Lease, leasesDir, listLeases, readLease } from '../lease/lease.ts';
import { takeLease } from '../lease/owner.ts';
import { withLock } from '../model/lock.ts';
import { newLogPath } from '../model/log-files.ts';
import type { Plan } from '../model/plan.ts';
import { secretsIn } from '../model/plan.ts';
import { valuesOf } from '../model/secrets.ts';
import { createSandbox } from './create.ts';
import { keep, readOrder } from './keeper.ts';
import { Sandbox } from './sandbox.ts';
import type { SpareOrder } from './spares.ts';
import { teardown } from './teardown.ts';

/* The keeper of one spare sandbox. It owns the lease until a task claims it, so its exit is the spare's end. */

/** Each spare is a running VM. */
const MOST_SPARES = 4;

async function makeRoom(stateDir: string, slot: string): Promise<boolean> {
  const spares = () => listLeases(stateDir).leases.filter((lease) => lease.kind === 'spare');
  const newestFirst = spares().sort((a, b) => b.createdAt.localeCompare(a.createdAt));
  const staying = newestFirst.filter((lease) => lease.spare?.slot !== slot).slice(0, MOST_SPARES - 1);
  const evict = (lease: Lease) => teardown(stateDir, lease.name, lease.owner);
  await Promise.all(newestFirst.filter((lease) => !staying.includes(lease)).map(evict));
  return spares().length < MOST_SPARES;
}

/** The call outlives this process, and ends with the sandbox. */
async function connectAhead(handle: LeaseHandle, plan: Plan): Promise<void> {
  const call = (await driverOf(plan.backend)).connectAhead?.(plan);
  if (call) await handle.start(call, { env: { ...inheritedEnv(), ...plan.env } }, { graceMs: 0 });
}

async function keepSpare({ stateDir, plan, worktree, slot, lifeMs, ...order }: SpareOrder, log: Log): Promise<void> {
  const spare = { slot, fingerprint: order.fingerprint, ready: false, expiresAt: 0 };
  const owned = await withLock(stateDir, 'spares', async () => {
    if (!(await makeRoom(stateDir, slot))) return undefined;
    return takeLease(stateDir, { name: plan.name, kind: 'spare', worktree, logFile: log.file, spare });
  });
  if (!owned) return;
  const { lease } = owned;
  log.secrets.hide(...valuesOf(secretsIn(plan)));
  const port = plan.guest.channel && (await openPort(plan.runDir, plan.guest.channel.port));
  await createSandbox(lease, plan, log);
  await connectAhead(lease, plan);
  const expiresAt = Date.now() + lifeMs;
  await lease.whileOpen((record, save) => {
    record.spare = { ...spare, ready: true, expiresAt };
    save();
  });
  const look = () => (readLease(stateDir, plan.name)?.kind === 'task' ? 'claimed' : undefined);
  await keep(new Sandbox(lease, plan, {}), log, { expiresAt, watched: leasesDir(stateDir), look });
  // A task that has claimed the sandbox is waiting for the port.
  port?.close();
}

/** `agor-sandbox _spare`. */
export async function runSpareKeeper(): Promise<number> {
  const order = readOrder((json) => json as SpareOrder | undefined);
  const log = new Log(newLogPath(order.stateDir, 'prewarm'));
  await keepSpare(order, log).catch((error) => log.note(asFailure(error).message));
  return 0;
}
