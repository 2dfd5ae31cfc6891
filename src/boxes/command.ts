import { rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import * as z from 'zod/mini';
import { ownCallsOf } from '../agents/tools.ts';
import { driverOf } from '../backends/backends.ts';
import { asFailure, Exit, Failure } from '../base/failure.ts';
import { listDir, writeAtomic } from '../base/files.ts';
import { randomHex } from '../base/ids.ts';
import type { Say } from '../base/output.ts';
import { identify, isAlive } from '../base/processes.ts';
import { optionalText, readRecord, textList, textMap } from '../base/record.ts';
import { within } from '../base/time.ts';
import { LeaseHandle } from '../lease/handle.ts';
import { readLease } from '../lease/lease.ts';
import { readKeyFile } from '../model/key-file.ts';
import { guestDir } from '../model/layout.ts';
import type { SandboxPlan } from '../model/plan.ts';
import type { Job, TerminalSize } from '../protocol/job.ts';
import { baselineId, readBaseline } from '../repo/guard/baseline.ts';
import { type JobIo, type RunningJob, startJob } from '../sandbox/job.ts';
import { planJob } from '../sandbox/job-plan.ts';
import { killJob } from '../sandbox/kill-job.ts';
import { endWriting, writerIn } from '../sandbox/writing.ts';

/** As timeout(1) exits. */
export const TIMED_OUT = 124;

const homeFile = z.object({
  path: z.string(),
  text: z.string(),
  mode: z.optional(z.number()),
  adds: z.optional(z.boolean()),
});
const setupSchema = z.object({
  version: z.literal(1),
  env: textMap,
  homeFiles: z.optional(z.array(homeFile)),
  /** The tokens of host services, and the variables of `--env`. */
  secrets: textMap,
  keyFile: optionalText,
  /** What the box was made with, as flags by name. */
  settings: z.optional(z.record(z.string(), textList)),
});

/** What every command in a box is given. It lies beside the guest's folder, out of its sight, and goes with it. */
export type JobSetup = z.infer<typeof setupSchema>;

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
  const setup = plan && (readRecord(join(plan.runDir, 'box.json'), setupSchema) ?? fallback);
  if (!plan || !setup || closing) throw handle.removed();
  // Looking into a task must work even when its daemon is down.
  const forwards = plan.guest.forwards.map((forward) => ({ ...forward, probe: undefined }));
  return { handle, plan: { ...plan, guest: { ...plan.guest, forwards } }, cwd: worktree, setup };
}

/** Where the gate puts the key in, each command needs the key again, from where the box got it. */
export async function keyFor({ plan, setup }: Entrance, say: Say): Promise<string | undefined> {
  if (!plan.gate?.usai && !(await driverOf(plan.backend)).usaiAddress(plan)) return undefined;
  const key = setup.keyFile === undefined ? process.env.USAI_API_KEY?.trim() : readKeyFile(setup.keyFile);
  if (key instanceof Failure) throw key;
  if (!key) say('this box was created with USAI_API_KEY, which is not set now, so the command gets no key.');
  return key || undefined;
}

export interface CommandOptions extends Omit<JobIo, 'secrets'> {
  command: string[];
  mergeOutput?: boolean;
  timeoutMs?: number;
  /** The command is killed when this resolves. */
  interrupted: Promise<unknown>;
  onStart?: (running: RunningJob) => void;
  /** These two hold for this command alone. The variables are in no file. */
  variables?: Record<string, string>;
  workdir?: string;
  terminal?: TerminalSize;
  /** More for the guest launcher to set up. */
  extras?: Pick<Job, 'links' | 'path'>;
}

export interface Outcome {
  end: 'exited' | 'timeout' | 'interrupted';
  code: number;
  /** The command never ran, the sandbox failed under it, or it could not be killed. */
  failure?: Failure;
}

/** Runs one command to its end, as a writer of the repository: what it plants is undone before this returns. */
export async function runCommand(entrance: Entrance, options: CommandOptions): Promise<Outcome> {
  const { handle, plan } = entrance;
  const { pid, started } = identify(process.pid);
  const id = `job_${pid}_${started}_${randomHex(6)}`;
  const outcome = await runJob(entrance, id, { ...options, writer: writerIn(handle, plan, `${plan.name}.${id}`) });
  await endCommand(handle, plan, id, options.say);
  return outcome;
}

/** A teardown that has begun does this itself. */
async function endCommand(handle: LeaseHandle, plan: SandboxPlan, id: string, say: Say) {
  if (!handle.isOpen()) return;
  await endWriting(handle.stateDir, plan, `${plan.name}.${id}`, say).catch((error) => say(asFailure(error).message));
}

/** At a time-out or an interruption the command's whole process tree is killed first. */
async function runJob({ handle, plan, cwd, setup }: Entrance, id: string, options: CommandOptions): Promise<Outcome> {
  const { command, mergeOutput, timeoutMs, interrupted, onStart, variables, workdir, terminal, extras, ...io } =
    options;
  const { env, homeFiles } = setup;
  const secrets = { ...setup.secrets, ...variables };
  const own = {
    ...extras,
    cwd: workdir === undefined ? cwd : resolve(cwd ?? '/', workdir),
    env,
    homeFiles,
    realPipes: !terminal,
    mergeOutput,
    terminal,
  };
  const job = planJob(plan, id, command, own);
  const running = await startJob(handle, plan, job, {
    ...io,
    secrets,
    keyFile: setup.keyFile,
    quiet: ownCallsOf(command[0]),
  });
  onStart?.(running);
  const killInside = () => killJob(handle, plan, job.file);
  const first = Promise.race([running.ended, interrupted.then(() => 'interrupted' as const)]);
  const end = (await (timeoutMs === undefined ? first : within(timeoutMs, first))) ?? 'timeout';
  if (typeof end === 'string') {
    const failure = await running.kill(killInside).then(() => undefined, asFailure);
    return { end, code: (await running.ended).code, failure };
  }
  // A client that died says nothing of the guest's side.
  if (end.code === 0 || (await driverOf(plan.backend)).isOnePerJob) rmSync(job.file, { force: true });
  else await killInside().catch(() => {});
  // As in a shell, 126 and 127 mean that the program could not be run or found.
  const isShellCode = end.failure?.exitCode === Exit.setup && [126, 127].includes(end.code);
  return { end: 'exited', code: isShellCode ? end.code : (end.failure?.exitCode ?? end.code), failure: end.failure };
}

/** Kills the commands whose `exec` or supervisor has died. A job is named for the process that started it. */
export async function killAbandoned(handle: LeaseHandle, plan: SandboxPlan, say: Say): Promise<void> {
  const holders = Object.keys((plan.guard && readBaseline(handle.stateDir, baselineId(plan.guard))?.holders) ?? {});
  const writers = holders
    .filter((holder) => holder.startsWith(`${plan.name}.`))
    .map((holder) => holder.slice(plan.name.length + 1));
  const jobs = listDir(guestDir(plan.runDir)).map((name) => name.replace(/\.json$/, ''));
  for (const id of new Set([...jobs, ...writers])) {
    const [kind, pid, started = ''] = id.split('_');
    if (kind !== 'job' || isAlive({ pid: Number(pid), started })) continue;
    await killJob(handle, plan, join(guestDir(plan.runDir), `${id}.json`));
    await endCommand(handle, plan, id, say);
  }
}
