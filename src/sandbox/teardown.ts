import { setTimeout as sleep } from 'node:timers/promises';
import { asFailure, errorText } from '../base/failure.ts';
import { removeTree } from '../base/files.ts';
import type { Say } from '../base/output.ts';
import { isSameProcess, type ProcessId } from '../base/processes.ts';
import { lastWords } from '../base/spawn.ts';
import { stopGroup } from '../lease/groups.ts';
import { dropLease, type Lease, readLease, writeLease } from '../lease/lease.ts';
import { withLockIfPossible } from '../model/lock.ts';
import type { Removal, Step } from '../model/plan.ts';
import { runStep } from '../model/step.ts';
import { endWriting } from '../repo/writers.ts';
import { endTurnLate } from './checkpoint.ts';
import { writerOf } from './writing.ts';

/** The pauses before each further try at removing a sandbox. */
const RETRY_MS = [300, 1000, 2000];

interface TeardownOutcome {
  /** `kept` means that the lease is still there, for `gc`. */
  result: 'removed' | 'kept' | 'not-ours';
  /** What the guard undid, and why anything was kept. */
  messages: string[];
}

/** Returns why the sandbox may still exist. "acq rm" also exits 1 for one that is gone, so the list decides. */
async function tryRemoval(
  name: string,
  { steps, list, listedAs = name }: Removal,
  env: Record<string, string>,
): Promise<string | undefined> {
  const attempt = (step: Step) =>
    runStep(step, { env }).then(
      (result) => ({
        ...result,
        trouble: result.code === 0 ? undefined : `"${step.what}" failed: ${lastWords(result, 2)}.`,
      }),
      (error) => ({ stdout: '', trouble: asFailure(error).what }),
    );
  const troubles: (string | undefined)[] = [];
  for (const step of steps) troubles.push((await attempt(step)).trouble);
  const listed = await attempt(list);
  if (listed.trouble) return listed.trouble;
  const exists = listed.stdout.split('\n').some((line) => line.trim() === listedAs);
  return exists ? (troubles[0] ?? `"${list.what}" still shows it.`) : undefined;
}

/** Has the backend remove a sandbox. Returns why it may still exist. */
export async function removeSandbox(
  name: string,
  removal: Removal,
  env: Record<string, string>,
): Promise<string | undefined> {
  let trouble = await tryRemoval(name, removal, env);
  for (const pause of removal.retryMs ?? RETRY_MS) {
    if (trouble === undefined) break;
    await sleep(pause);
    trouble = await tryRemoval(name, removal, env);
  }
  return trouble;
}

async function undo(stateDir: string, lease: Lease, say: Say): Promise<void> {
  const stopped = await Promise.all(lease.groups.map(stopGroup));
  const { name, plan, env, created } = lease;
  const remove = () =>
    created && plan?.remove ? removeSandbox(name, plan.remove, { ...env, ...plan.env }) : undefined;
  const trouble = stopped.includes(false) ? 'one of its processes will not die.' : await remove();
  // The guest's own folders go first, since it may have filled the disk with them.
  for (const folder of trouble ? [] : (plan?.folders ?? [])) removeTree(folder);
  const writer = plan && writerOf(stateDir, plan);
  if (writer) await endWriting(writer, say, trouble !== undefined);
  if (trouble) throw new Error(trouble);
  await endTurnLate(stateDir, lease, say);
  for (const folder of [...(plan?.remove?.leftovers ?? []), ...lease.folders]) removeTree(folder);
  dropLease(stateDir, name);
}

function tryToWrite(stateDir: string, lease: Lease): void {
  try {
    writeLease(stateDir, lease);
  } catch {
    // A full disk is no reason to leave a sandbox running.
  }
}

/**
 * Removes a sandbox and all that belongs to it. It can be run again, and by several processes at once.
 * With `owner`, it does nothing to a lease that has passed to someone else.
 */
export function teardown(stateDir: string, name: string, owner?: ProcessId): Promise<TeardownOutcome> {
  return withLockIfPossible(stateDir, `lease-${name}`, async (): Promise<TeardownOutcome> => {
    const messages: string[] = [];
    const lease = readLease(stateDir, name);
    if (!lease) return { result: 'removed', messages };
    if (owner && !isSameProcess(owner, lease.owner)) return { result: 'not-ours', messages };
    tryToWrite(stateDir, { ...lease, closing: true });
    try {
      await undo(stateDir, lease, (message) => messages.push(message));
      return { result: 'removed', messages };
    } catch (error) {
      if (readLease(stateDir, name)) tryToWrite(stateDir, { ...lease, closing: true, failedAt: Date.now() });
      const kept = `sandbox ${name} is not fully removed: ${errorText(error)} Run "agor-sandbox gc" to try again.`;
      return { result: 'kept', messages: [...messages, kept] };
    }
  });
}
