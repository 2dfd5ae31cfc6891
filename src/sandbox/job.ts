import { rmSync, writeFileSync } from 'node:fs';
import { type Duplex, PassThrough, type Readable } from 'node:stream';
import { driverOf } from '../backends/backends.ts';
import { Exit, Failure } from '../base/failure.ts';
import { identify } from '../base/processes.ts';
import { lastWords, run, type Sink, start } from '../base/spawn.ts';
import { within } from '../base/time.ts';
import { type Channel, serveChannel } from '../gate/channel.ts';
import type { Status } from '../guest/job.ts';
import { stopGroup } from '../lease/groups.ts';
import type { LeaseHandle } from '../lease/handle.ts';
import { readLease } from '../lease/lease.ts';
import { diagnose } from './diagnose.ts';
import { inheritedEnv } from './host-env.ts';
import type { JobPlan } from './job-plan.ts';
import { guestLauncher } from './layout.ts';
import type { Bind, SandboxPlan } from './plan.ts';
import { statusFilter } from './status-filter.ts';
import { timedOut } from './step.ts';

/** Agor sends SIGKILL three seconds after SIGTERM. */
const STOP_MS = 2000;
const KILL_MS = 30_000;

export interface JobIo {
  input?: string | Readable;
  /** Variables for the guest that must be in no file and no argv. The job must have `secretsOnStdin`. */
  secrets?: Record<string, string>;
  /** The USAi key, which the local backend needs for each job. */
  key?: string;
  /** Further values that must not reach the log of connections. */
  hidden?: (string | undefined)[];
  /** What `beginWriting` asked for. */
  binds?: Bind[];
  stdout: Sink;
  stderr: (stream: Readable) => void;
  say: (message: string) => void;
}

export interface JobEnd {
  code: number;
  /** Set if the command never ran, or the sandbox failed under it. */
  failure?: Failure;
}

export interface RunningJob {
  ended: Promise<JobEnd>;
  /** Passes SIGTERM to the command, and waits at most two seconds for it to end. */
  stop(): Promise<void>;
  /** Ends the command and all that it started, in a sandbox that stays. Rejects if that cannot be confirmed. */
  kill(): Promise<void>;
}

function withSecrets({ input, secrets = {} }: JobIo): string | Readable {
  const json = JSON.stringify(secrets);
  const header = Buffer.byteLength(json).toString(16).padStart(8, '0') + json;
  if (input === undefined || typeof input === 'string') return header + (input ?? '');
  const joined = new PassThrough();
  joined.write(header);
  return input.pipe(joined);
}

/** Ends a job from inside, for any process: on acq the guest's side outlives a killed client. */
export async function killJob(handle: LeaseHandle, sandbox: SandboxPlan, file: string): Promise<void> {
  // Without its file, a job that is still on its way cannot start.
  rmSync(file, { force: true });
  if (!handle.isOpen()) return;
  const env = { ...inheritedEnv(), ...readLease(handle.stateDir, handle.name)?.env, ...sandbox.env };
  const call = [...sandbox.enter, sandbox.guest.node, guestLauncher(sandbox.runDir), '--kill', file];
  const result = await run(call, { env, timeoutMs: KILL_MS });
  if (result.code === 0 || !handle.isOpen()) return;
  const what = `the command may still be running in sandbox ${handle.name}: ${lastWords(result)}.`;
  throw new Failure(Exit.sandbox, what, 'Stop the sandbox to end it.');
}

/** Runs a command in a sandbox that exists, through the guest launcher. */
export async function startJob(
  handle: LeaseHandle,
  sandbox: SandboxPlan,
  plan: JobPlan,
  io: JobIo,
): Promise<RunningJob> {
  const { guest, enter, runDir } = sandbox;
  const { stateDir } = handle;
  const driver = driverOf(sandbox.backend);
  const { call, lease } = await handle.whileOpen(async (lease) => {
    writeFileSync(plan.file, JSON.stringify(plan.job));
    return {
      lease,
      call: await driver.callFor(sandbox, { stateDir, argv: plan.argv, binds: io.binds ?? [], key: io.key }),
    };
  });
  // A guest can read the variables of its jail's first process.
  const env = driver.isOnePerJob ? {} : { ...inheritedEnv(), ...lease.env, ...sandbox.env };
  const statuses: Status[] = [];
  let said = '';
  const hasStarted = () => statuses.some(({ event }) => event === 'started');
  const filter = statusFilter((status) => {
    // The command can print such lines too, so only the first ten and the latest are kept.
    statuses.splice(10, 1, status);
  });
  const stderr = (stream: Readable) => {
    io.stderr(stream.pipe(filter));
    filter.on('data', (chunk: Buffer) => {
      if (!hasStarted()) said = (said + chunk).slice(-4096);
    });
  };
  let channel: Channel | undefined;
  const openChannel = (socket: Duplex) => {
    const { gate = { rules: sandbox.allow, servers: [], repos: [] } } = sandbox;
    const hidden = [io.key, ...Object.values(io.secrets ?? {}), ...(io.hidden ?? [])];
    channel = serveChannel(socket, {
      ...gate,
      stateDir,
      logFile: lease.logFile,
      secret: call.secret,
      hidden,
      say: io.say,
    });
  };
  const options = {
    env,
    input: plan.job.secretsOnStdin ? withSecrets(io) : io.input,
    stdout: io.stdout,
    stderr,
    privateInput: call.privateInput,
    channel: driver.hasChannel ? openChannel : undefined,
  };
  // A daemon that acq's backend started serves other sandboxes too, so there the descendants are left alone.
  const tree = driver.isOnePerJob;
  const child = await handle.start(call.argv, options, { tree });
  const client = { ...identify(child.pid), tree };

  let hasTimedOut = false;
  const { startTimeoutMs = 600_000 } = sandbox;
  const timer = setTimeout(() => {
    hasTimedOut = !hasStarted();
    if (hasTimedOut) void stopGroup(client);
  }, startTimeoutMs);
  const ended = child.exited.then(async (code): Promise<JobEnd> => {
    clearTimeout(timer);
    channel?.close();
    if (hasTimedOut) return { code, failure: timedOut(driver.jobStep, startTimeoutMs) };
    if (!filter.readableEnded) await new Promise((resolve) => filter.once('end', resolve).end());
    if (code === 0) return { code };
    return { code, failure: handle.isOpen() ? await diagnose(sandbox, { code, statuses, said }) : handle.removed() };
  });
  const stop = async () => {
    if (!hasStarted()) return;
    // acq forwards no signal, so without a channel a second call delivers it.
    const second = [...enter, guest.node, guestLauncher(runDir), '--stop', plan.file];
    const sent = channel ? channel.send({ signal: 'SIGTERM' }) : start(second, { env }).catch(() => {});
    await within(STOP_MS, Promise.all([sent, ended]));
  };
  const kill = async () => {
    try {
      await killJob(handle, sandbox, plan.file);
      // The client still has the command's last output to pass on.
      await within(STOP_MS, child.exited);
    } finally {
      await stopGroup(client);
    }
  };
  return { ended, stop, kill };
}
