import { readlinkSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import type { Say } from '../base/output.ts';
import { tryLstat } from '../base/paths.ts';
import type { LeaseHandle } from '../lease/handle.ts';
import type { Plan } from '../model/plan.ts';
import { debug } from '../protocol/debug.ts';
import { beginWriting, endWriting, type Writer } from '../repo/writers.ts';

/**
 * A task repairs the repository before its teardown, unless `exec` has entered it and may still be writing.
 * Whichever of the two comes first settles it. Returns that one.
 */
export function firstOf({ runDir }: Plan, event: 'entered' | 'ended'): string {
  const mark = join(runDir, 'entered-or-ended');
  try {
    symlinkSync(event, mark);
    return event;
  } catch {
    return tryLstat(mark) ? readlinkSync(mark) : event;
  }
}

/** The name under which the guard knows a job. A task has its sandbox's. */
export function holderOf({ name }: Plan, jobId: string): string {
  return jobId === 'task' ? name : `${name}.${jobId}`;
}

/** Undefined for a sandbox that can change no workspace. With no job, it stands for all of the sandbox's. */
export function writerOf(stateDir: string, plan: Plan, jobId = 'task'): Writer | undefined {
  return plan.guard && { stateDir, holder: holderOf(plan, jobId), folders: plan.guard };
}

export async function beginWritingIn(lease: LeaseHandle, writer: Writer, say: Say): Promise<void> {
  await beginWriting(writer, say);
  // A teardown marks the lease and then reads the baseline, so whichever of us comes second sees the other.
  if (lease.isOpen()) return;
  await endWriting(writer, debug);
  throw lease.removed();
}
