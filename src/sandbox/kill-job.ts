import { rmSync } from 'node:fs';
import { Exit, Failure } from '../base/failure.ts';
import { inheritedEnv } from '../base/host-env.ts';
import { lastWords, run } from '../base/spawn.ts';
import { formatDuration } from '../base/time.ts';
import type { LeaseHandle } from '../lease/handle.ts';
import { readLease } from '../lease/lease.ts';
import { guestLauncher } from '../model/layout.ts';
import type { SandboxPlan } from '../model/plan.ts';
import { quickLimit } from '../model/step.ts';

/** Ends a job from inside, for any process: on acq the guest's side outlives a killed client. */
export async function killJob(handle: LeaseHandle, sandbox: SandboxPlan, file: string): Promise<void> {
  // Without its file, a job that is still on its way cannot start.
  rmSync(file, { force: true });
  if (!handle.isOpen()) return;
  const env = { ...inheritedEnv(), ...readLease(handle.stateDir, handle.name)?.env, ...sandbox.env };
  const call = [...sandbox.enter, sandbox.guest.node, guestLauncher(sandbox.runDir), '--kill', file];
  const timeoutMs = quickLimit(sandbox.startTimeoutMs);
  const result = await run(call, { env, timeoutMs });
  if (result.code === 0 || !handle.isOpen()) return;
  const cause = result.timedOut ? `the sandbox did not answer within ${formatDuration(timeoutMs)}` : lastWords(result);
  const what = `the command may still be running in sandbox ${handle.name}: ${cause}.`;
  throw new Failure(Exit.sandbox, what, 'Stop the sandbox to end it.');
}
