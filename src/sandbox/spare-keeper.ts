import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { driverOf } from '../backends/backends.ts';
import { asFailure } from '../base/failure.ts';
import { inheritedEnv } from '../base/host-env.ts';
import { Log } from '../base/log.ts';
import { ignoreSignals } from '../base/signals.ts';
import { openPort } from '../gate/port.ts';
import type { LeaseHandle } from '../lease/handle.ts';
import { type Lease, listLeases, readLease } from '../lease/lease.ts';
import { takeLease } from '../lease/owner.ts';
import { withLock } from '../model/lock.ts';
import { newLogPath } from '../model/log-files.ts';
import type { SandboxPlan } from '../model/plan.ts';
import { closeInherited } from '../protocol/descriptors.ts';
import { createSandbox } from './create.ts';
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
async function callAhead(handle: LeaseHandle, plan: SandboxPlan): Promise<void> {
  const call = (await driverOf(plan.backend)).callAhead?.(plan);
  if (call) await handle.start(call, { env: { ...inheritedEnv(), ...plan.env } }, { graceMs: 0 });
}

async function keep({ stateDir, plan, key, worktree, slot, fingerprint, lifeMs }: SpareOrder, log: Log): Promise<void> {
  const spare = { slot, fingerprint, ready: false, expiresAt: 0 };
  const handle = await withLock(stateDir, 'spares', async () => {
    if (!(await makeRoom(stateDir, slot))) return undefined;
    return takeLease(stateDir, { name: plan.name, kind: 'spare', worktree, logFile: log.file, spare });
  });
  if (!handle) return;
  const port = plan.guest.channel && (await openPort(plan.runDir, plan.guest.channel.port));
  await createSandbox(handle, plan, key, log);
  await callAhead(handle, plan);
  const expiresAt = Date.now() + lifeMs;
  await handle.whileOpen((lease, save) => {
    lease.spare = { ...spare, ready: true, expiresAt };
    save();
  });
  while (Date.now() < expiresAt && readLease(stateDir, plan.name)?.kind === 'spare') await sleep(50);
  if (readLease(stateDir, plan.name)?.kind !== 'task') return;
  // The task that has claimed the sandbox has its own watchdog, and is waiting for the port.
  handle.needsNoTeardown = true;
  port?.close();
}

closeInherited();
ignoreSignals();
const order: SpareOrder = JSON.parse(readFileSync(0, 'utf8'));
const log = new Log(newLogPath(order.stateDir, 'prewarm'));
log.secrets.hide(order.key);
keep(order, log)
  .catch((error) => log.note(asFailure(error).message))
  .finally(() => process.exit(0));
