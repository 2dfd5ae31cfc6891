import { join } from 'node:path';
import { asFailure, Failure } from '../base/failure.ts';
import { Log } from '../base/log.ts';
import { type Say, warn } from '../base/output.ts';
import { tryLstat } from '../base/paths.ts';
import { isAlive } from '../base/processes.ts';
import { dropLease, hasLease, type Lease, listLeases } from '../lease/lease.ts';
import { isLocked } from '../model/lock.ts';
import { listBaselines, sandboxOf } from '../repo/guard/baseline.ts';
import { releaseGuard } from '../repo/guard/guard.ts';
import { finishCarrying } from '../repo/writers.ts';
import { teardown } from './teardown.ts';

/** A teardown that failed would fail each keystroke of autocomplete again, and slowly. */
const RETRY_AFTER_MS = 60_000;

function isDue(stateDir: string, { name, owner, failedAt = 0 }: Lease): boolean {
  return !isAlive(owner) && Date.now() - failedAt > RETRY_AFTER_MS && !isLocked(stateDir, `lease-${name}`);
}

/** Repairs after the writers that have no lease any more. Returns what could not be done. */
export async function releaseOrphans(stateDir: string, say: Say, retryAfterMs = 0): Promise<Failure[]> {
  const troubles: Failure[] = [];
  for (const [id, baseline] of listBaselines(stateDir)) {
    if (baseline instanceof Failure) troubles.push(baseline);
    const names = new Set(Object.keys(baseline instanceof Failure ? {} : baseline.holders).map(sandboxOf));
    for (const holder of [...names].filter((name) => !hasLease(stateDir, name))) {
      try {
        await releaseGuard(stateDir, { id, holder }, say);
        dropLease(stateDir, holder);
      } catch (error) {
        troubles.push(asFailure(error));
      }
    }
  }
  await finishCarrying(stateDir, say, retryAfterMs).catch((error) => troubles.push(asFailure(error)));
  return troubles;
}

/** Finishes the teardown of each sandbox whose owner and watchdog have both died. No fault in that stops the caller. */
export async function finishAbandoned(stateDir: string, say: Say = warn): Promise<void> {
  if (!tryLstat(join(stateDir, 'leases')) && !tryLstat(join(stateDir, 'guard'))) return;
  const { leases, damaged } = listLeases(stateDir);
  const finish = async ({ name, owner, logFile }: Lease) => {
    const { messages } = await teardown(stateDir, name, owner);
    for (const message of messages) {
      say(message);
      new Log(logFile).note(message);
    }
  };
  const due = leases.filter((lease) => isDue(stateDir, lease));
  await Promise.all(due.map((lease) => finish(lease).catch((error) => say(asFailure(error).message))));
  for (const { message } of [...damaged, ...(await releaseOrphans(stateDir, say, RETRY_AFTER_MS))]) say(message);
}
