import { chmodSync, rmSync, writeFileSync } from 'node:fs';
import { Exit, Failure } from '../base/failure.ts';
import { inheritedEnv } from '../base/host-env.ts';
import { randomHex } from '../base/ids.ts';
import { identify, isAlive } from '../base/processes.ts';
import { lastWords, run } from '../base/spawn.ts';
import { formatDuration } from '../base/time.ts';
import type { LeaseHandle } from '../lease/handle.ts';
import { readLease } from '../lease/lease.ts';
import { guestLauncher, jobFile } from '../model/layout.ts';
import type { Plan } from '../model/plan.ts';
import { combine } from '../model/spec.ts';
import { quickLimit } from '../model/step.ts';
import type { Forward, Job } from '../protocol/job.ts';
import type { JobPlan } from './job-plan.ts';
import type { JobOptions } from './job-types.ts';
import { isMain } from './job-types.ts';

/* A job's file tells the guest launcher what to set up. It lies in the guest's folder for as long as the job may run. */

/** A command's id names the process that started it, so that any other can tell when it has been abandoned. */
export function newJobId({ role }: JobOptions): string {
  if (role === 'task') return role;
  const { pid, started } = identify(process.pid);
  return role === 'resident' ? `resident_${randomHex(6)}` : `job_${pid}_${started}_${randomHex(6)}`;
}

export function isAbandoned(id: string): boolean {
  const [kind, pid, started = ''] = id.split('_');
  return kind === 'job' && !isAlive({ pid: Number(pid), started });
}

/** `late` is what is known only once the gate and the transport are. */
export function writeJobFile(plan: Plan, { file, job }: JobPlan, options: JobOptions, late: Partial<Job>): void {
  const isProbed = ({ host, port }: Forward) =>
    options.probes?.some((each) => each.host === host && each.port === port);
  const forwards = job.forwards.map((forward) => (isProbed(forward) ? forward : { ...forward, probe: undefined }));
  // Nothing has filled the private git directory for a resident.
  const git = options.role === 'resident' ? undefined : job.git;
  const closed = isMain(options) ? plan.guest.closed : undefined;
  writeFileSync(
    file,
    JSON.stringify(combine<Partial<Job>>({ ...job, forwards, closed, git, umask: process.umask() }, late)),
  );
  // The guest may be another user. Other users of the host cannot get past the sandbox's folder.
  chmodSync(file, 0o644);
}

export function dropJobFile({ runDir }: Plan, id: string): void {
  rmSync(jobFile(runDir, id), { force: true });
}

/** Ends a job from inside, for any process: on acq the guest's side outlives a killed client. */
export async function killJob(lease: LeaseHandle, plan: Plan, id: string): Promise<void> {
  // Without its file, a job that is still on its way cannot start.
  dropJobFile(plan, id);
  if (!lease.isOpen()) return;
  const env = { ...inheritedEnv(), ...readLease(lease.stateDir, lease.name)?.env, ...plan.env };
  const call = [...plan.enter, plan.guest.node, guestLauncher(plan.runDir), '--kill', jobFile(plan.runDir, id)];
  const timeoutMs = quickLimit(plan.startTimeoutMs);
  const result = await run(call, { env, timeoutMs });
  if (result.code === 0 || !lease.isOpen()) return;
  const cause = result.timedOut ? `the sandbox did not answer within ${formatDuration(timeoutMs)}` : lastWords(result);
  const what = `the command may still be running in sandbox ${lease.name}: ${cause}.`;
  throw new Failure(Exit.sandbox, what, 'Stop the sandbox to end it.');
}
