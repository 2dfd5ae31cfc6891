import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { asFailure, Exit, Failure } from '../base/failure.ts';
import { listDir, writeAtomic } from '../base/files.ts';
import { randomHex } from '../base/ids.ts';
import { identify, isAlive } from '../base/processes.ts';
import { readRecord } from '../base/record.ts';
import { within } from '../base/time.ts';
import { LeaseHandle } from '../sandbox/handle.ts';
import { type JobIo, killJob, startJob } from '../sandbox/job.ts';
import { planJob } from '../sandbox/job-plan.ts';
import { guestDir } from '../sandbox/layout.ts';
import { readLease } from '../sandbox/lease.ts';
import type { SandboxPlan } from '../sandbox/plan.ts';
import { readKeyFile } from '../sandbox/usai-key.ts';

/** As timeout(1) exits. */
export const TIMED_OUT = 124;

/** What every command in a box is given. It lies beside the guest's folder, out of its sight, and goes with it. */
export interface JobSetup {
  version: 1;
  env: Record<string, string>;
  /** The tokens of host services. */
  secrets: Record<string, string>;
  keyFile?: string;
}

export interface Entrance {
  handle: LeaseHandle;
  plan: SandboxPlan;
  cwd?: string;
  setup: JobSetup;
}

export function writeJobSetup({ runDir }: SandboxPlan, setup: JobSetup): void {
  writeAtomic(join(runDir, 'box.json'), JSON.stringify(setup));
}

/** `fallback` is for the sandbox of a task, which has no setup of its own. */
export function enter(stateDir: string, name: string, fallback?: JobSetup): Entrance {
  const handle = new LeaseHandle(stateDir, name);
  const { plan, worktree, closing } = readLease(stateDir, name) ?? {};
  const isWhole = ({ env, secrets }: Partial<JobSetup>) => Boolean(env && secrets);
  const setup = plan && (readRecord<JobSetup>(join(plan.runDir, 'box.json'), 1, isWhole) ?? fallback);
  if (!plan || !setup || closing) throw handle.removed();
  // Looking into a task must work even when its daemon is down.
  const forwards = plan.guest.forwards.map((forward) => ({ ...forward, probe: undefined }));
  return { handle, plan: { ...plan, guest: { ...plan.guest, forwards } }, cwd: worktree, setup };
}

/** Each local jail is its own proxy, so each command needs the key again, from where the box got it. */
export function keyFor({ plan, setup }: Entrance, say: (message: string) => void): string | undefined {
  if (plan.jail?.usaiHost === undefined) return undefined;
  const key = setup.keyFile === undefined ? process.env.USAI_API_KEY?.trim() : readKeyFile(setup.keyFile);
  if (key instanceof Failure) throw key;
  if (!key) say('this box was created with USAI_API_KEY, which is not set now, so the command gets no key.');
  return key || undefined;
}

export interface Errand extends Omit<JobIo, 'secrets'> {
  command: string[];
  mergeOutput?: boolean;
  timeoutMs?: number;
  /** The command is killed when this resolves. */
  interrupted: Promise<unknown>;
  onStart?: () => void;
}

export interface Outcome {
  end: 'exited' | 'timeout' | 'interrupted';
  code: number;
  /** The command never ran, the sandbox failed under it, or it could not be killed. */
  failure?: Failure;
}

/** Runs one command to its end. At a time-out or an interruption its whole process tree is killed first. */
export async function runCommand({ handle, plan, cwd, setup }: Entrance, errand: Errand): Promise<Outcome> {
  const { command, mergeOutput, timeoutMs, interrupted, onStart, ...io } = errand;
  const { pid, started } = identify(process.pid);
  const { env, secrets } = setup;
  const own = { cwd, env, secretsOnStdin: Object.keys(secrets).length > 0, realPipes: true, mergeOutput };
  const job = planJob(plan, `job_${pid}_${started}_${randomHex(6)}`, command, own);
  const running = await startJob(handle, plan, job, { ...io, secrets });
  onStart?.();
  const first = Promise.race([running.ended, interrupted.then(() => 'interrupted' as const)]);
  const end = (await (timeoutMs === undefined ? first : within(timeoutMs, first))) ?? 'timeout';
  if (typeof end === 'string') {
    const failure = await running.kill().then(() => undefined, asFailure);
    return { end, code: (await running.ended).code, failure };
  }
  // A client that died says nothing of the guest's side, so after an error the file stays for killAbandoned.
  if (end.code === 0) rmSync(job.file, { force: true });
  // As in a shell, 126 and 127 mean that the program could not be run or found.
  const isShellCode = end.failure?.exitCode === Exit.setup && [126, 127].includes(end.code);
  return { end: 'exited', code: isShellCode ? end.code : (end.failure?.exitCode ?? end.code), failure: end.failure };
}

/** Kills the commands whose `exec` or supervisor has died. A job's file is named for the process that started it. */
export async function killAbandoned(handle: LeaseHandle, plan: SandboxPlan): Promise<void> {
  for (const name of listDir(guestDir(plan.runDir))) {
    const [kind, pid, started = ''] = name.split('_');
    if (kind !== 'job' || isAlive({ pid: Number(pid), started })) continue;
    await killJob(handle, plan, join(guestDir(plan.runDir), name));
  }
}
