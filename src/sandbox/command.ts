import { resolve } from 'node:path';
import type { Failure } from '../base/failure.ts';
import { asFailure, Exit } from '../base/failure.ts';
import { listDir } from '../base/files.ts';
import type { Say } from '../base/output.ts';
import { within } from '../base/time.ts';
import { guestDir } from '../model/layout.ts';
import { passOver } from '../protocol/debug.ts';
import { baselineId, readBaseline } from '../repo/guard/baseline.ts';
import { endWriting } from '../repo/writers.ts';
import { dropJobFile, isAbandoned, killJob } from './job-file.ts';
import type { JobOptions, RunningJob } from './job-types.ts';
import type { Sandbox } from './sandbox.ts';
import { holderOf, writerOf } from './writing.ts';

/* A command from a shell: a job with a time limit, whose sandbox may outlive it. */

/** As timeout(1) exits. */
export const TIMED_OUT = 124;

export interface CommandOptions extends JobOptions {
  timeoutMs?: number;
  /** The command is killed when this resolves. */
  interrupted: Promise<unknown>;
  onStart?(running: RunningJob): void;
  /** Relative to where the sandbox's commands start. */
  workdir?: string;
}

export interface Outcome {
  end: 'exited' | 'timeout' | 'interrupted';
  code: number;
  /** The command never ran, the sandbox failed under it, or it could not be killed. */
  failure?: Failure;
}

/** At a time-out or an interruption the command's whole process tree is killed first. */
async function outcomeOf(
  { lease, plan }: Sandbox,
  running: RunningJob,
  { timeoutMs, interrupted }: CommandOptions,
): Promise<Outcome> {
  const first = Promise.race([running.ended, interrupted.then(() => 'interrupted' as const)]);
  const end = (await (timeoutMs === undefined ? first : within(timeoutMs, first))) ?? 'timeout';
  if (typeof end === 'string') {
    const failure = await running.kill().then(() => undefined, asFailure);
    return { end, code: (await running.ended).code, failure };
  }
  const { code, failure, isGone } = end;
  // A client that died says nothing of the guest's side.
  if (code === 0 || isGone) dropJobFile(plan, running.id);
  else await killJob(lease, plan, running.id).catch(passOver('killing what a command left'));
  // As in a shell, 126 and 127 mean that the program could not be run or found.
  const isShellCode = failure?.exitCode === Exit.setup && [126, 127].includes(code);
  return { end: 'exited', code: isShellCode ? code : (failure?.exitCode ?? code), failure };
}

/** A teardown that has begun does this itself. */
async function settle({ lease, plan, stateDir }: Sandbox, jobId: string, say: Say): Promise<void> {
  const writer = writerOf(stateDir, plan, jobId);
  if (writer && lease.isOpen()) await endWriting(writer, say).catch((error) => say(asFailure(error).message));
}

/** Runs one command to its end. The host has its git work before this returns. */
export async function runCommand(sandbox: Sandbox, options: CommandOptions): Promise<Outcome> {
  const { guest, workdir = '.' } = options;
  const cwd = resolve(sandbox.worktree ?? '/', sandbox.subfolder ?? '.', workdir);
  const running = await sandbox.exec({ ...options, guest: { ...guest, cwd, realPipes: !guest?.terminal } });
  options.onStart?.(running);
  const outcome = await outcomeOf(sandbox, running, options);
  await settle(sandbox, running.id, options.say);
  return outcome;
}

/** Kills the commands whose `exec` or supervisor has died. */
export async function killAbandoned(sandbox: Sandbox, say: Say): Promise<void> {
  const { lease, plan, stateDir } = sandbox;
  const holders = Object.keys((plan.guard && readBaseline(stateDir, baselineId(plan.guard))?.holders) ?? {});
  const prefix = holderOf(plan, '');
  const writers = holders.filter((holder) => holder.startsWith(prefix)).map((holder) => holder.slice(prefix.length));
  const jobs = listDir(guestDir(plan.runDir)).map((name) => name.replace(/\.json$/, ''));
  for (const id of [...new Set([...jobs, ...writers])].filter(isAbandoned)) {
    await killJob(lease, plan, id);
    await settle(sandbox, id, say);
  }
}
