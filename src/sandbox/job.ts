import { closeSync, copyFileSync, writeFileSync } from 'node:fs';
import { type Duplex, PassThrough, type Readable, type Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { driverOf } from '../backends/backends.ts';
import { Exit, type Failure } from '../base/failure.ts';
import { inheritedEnv } from '../base/host-env.ts';
import type { Say } from '../base/output.ts';
import { identify } from '../base/processes.ts';
import { secretValues } from '../base/redact.ts';
import { signalExitCode } from '../base/signals.ts';
import type { Sink } from '../base/spawn.ts';
import { formatDuration, within } from '../base/time.ts';
import type { Channel } from '../gate/channel.ts';
import { serveChannel } from '../gate/channel.ts';
import type { GateEvent } from '../gate/gate.ts';
import { expectChannel } from '../gate/port.ts';
import { stopGroup } from '../lease/groups.ts';
import type { LeaseHandle } from '../lease/handle.ts';
import { guestFiles } from '../model/layout.ts';
import type { Bind, SandboxPlan } from '../model/plan.ts';
import { cutOff, timedOut } from '../model/step.ts';
import { LINGER_MS, type Order, type Status } from '../protocol/job.ts';
import { coverHidden } from '../repo/covers.ts';
import { diagnose } from './diagnose.ts';
import { gateFor, type JobSecrets } from './job-gate.ts';
import type { JobPlan } from './job-plan.ts';
import type { Writer } from './writing.ts';

/** Agor sends SIGKILL three seconds after SIGTERM. */
const STOP_MS = 2000;
const UNSENT = `the command left data that the other end of a connection took none of for ${formatDuration(LINGER_MS)}, so it was dropped. Have the command wait for an answer.`;

export interface JobIo extends JobSecrets {
  input?: string | Readable;
  /** Variables for the guest that must be in no file and no argv. */
  secrets?: Record<string, string>;
  /** Further values that must not reach the log of connections. */
  hidden?: (string | undefined)[];
  binds?: Bind[];
  /** The git guard watches the repository for it. */
  writer?: Writer;
  /** It lasts as long as the sandbox. */
  isMain?: boolean;
  stdout: Sink;
  stderr: Sink;
  say: Say;
  onEvent?: (event: GateEvent) => void;
  quiet?: string[];
  onListening?(port: number): void;
}

export interface JobEnd {
  code: number;
  /** Set if the command never ran, or the sandbox failed under it. */
  failure?: Failure;
}

export interface RunningJob {
  /** Resolves when the command is about to run. It never does for a job that fails first. */
  started: Promise<void>;
  ended: Promise<JobEnd>;
  /** False if the guest launcher is not listening. */
  send(order: Order): boolean;
  /** Joins a connection of the host to a port of the guest's loopback. */
  passIn(socket: Duplex, port: number): void;
  /** Passes SIGTERM to the command, and waits at most two seconds for it to end. */
  stop(): Promise<void>;
  /** Ends the command in a sandbox that stays. `killInside` ends all that it started, or rejects. */
  kill(killInside: () => Promise<void>): Promise<void>;
}

function sendSecretsAndInput(stdin: Writable, { input, secrets = {} }: JobIo): void {
  const json = JSON.stringify(secrets);
  stdin.write(Buffer.byteLength(json).toString(16).padStart(8, '0') + json);
  if (typeof input === 'object') input.pipe(stdin);
  else stdin.end(input);
}

/** Runs a command in a sandbox that exists, through the guest launcher. */
export async function startJob(
  handle: LeaseHandle,
  sandbox: SandboxPlan,
  plan: JobPlan,
  io: JobIo,
): Promise<RunningJob> {
  const { guest, runDir } = sandbox;
  const { stateDir } = handle;
  const driver = await driverOf(sandbox.backend);
  const gate = await gateFor(sandbox, driver, stateDir, io);
  const statuses: Status[] = [];
  let channel: Channel | undefined;
  let onStarted = () => {};
  const started = new Promise<void>((resolve) => {
    onStarted = resolve;
  });
  let carriedCode: number | undefined;
  let hasDropped = false;
  const onStatus = (status: Status) => {
    if (status.event === 'exited') carriedCode = status.code;
    else if (status.event === 'unsent') hasDropped = true;
    else if (status.event === 'listening') io.onListening?.(status.port);
    // A guest could send them without end, so only the first ten and the latest are kept.
    else statuses.splice(10, 1, status);
    if (status.event === 'started') onStarted();
  };
  // A guest launcher changes no file before it has read its secrets, so a jail can start while the baseline is taken.
  const startsEarly = io.writer !== undefined && driver.channel === 'descriptor';
  const stdin = startsEarly || Object.keys(io.secrets ?? {}).length > 0 ? new PassThrough() : undefined;
  const input = stdin ?? io.input;
  const carriesStdio = driver.carriesStdio?.(plan.job, sandbox);
  const carrier = carriesStdio ? await import('./carried.ts') : undefined;
  const carried = carrier?.carryStdio(input, io.stdout, io.stderr);
  const openChannel = async (socket: Duplex) => {
    // The gate is loaded while the guest starts.
    await new Promise(setImmediate);
    if (socket.destroyed) return;
    const hidden = [io.key, ...secretValues(io.secrets ?? {}), ...(io.hidden ?? [])];
    const options = {
      ...gate.options,
      stateDir,
      logFile: lease.logFile,
      hidden,
      say: io.say,
      onEvent: io.onEvent,
      quiet: io.quiet,
    };
    channel = serveChannel(socket, options, onStatus, carried?.streams);
  };
  const job = {
    ...plan.job,
    env: { ...plan.job.env, ...gate.env },
    forwards: plan.job.forwards.filter(({ isOptional }) => io.isMain || !isOptional),
    closed: io.isMain ? guest.closed : undefined,
    umask: process.umask(),
    trust: gate.trust,
    carriesStdio,
    secretsOnStdin: stdin !== undefined,
  };
  if (!startsEarly) await io.writer?.begin();
  const covers = sandbox.hide ? await coverHidden(sandbox, io.say) : [];
  const { call, lease, dialled } = await handle.whileOpen(async (lease) => {
    // A box from before the gate has a guest launcher that cannot speak to it.
    if (!sandbox.gate) for (const [from, to] of Object.entries(guestFiles(runDir))) copyFileSync(from, to);
    const dialled = guest.channel && (await expectChannel(runDir, openChannel));
    writeFileSync(plan.file, JSON.stringify({ ...job, channel: dialled && { ...guest.channel, ...dialled.key } }));
    const call = await driver.callFor(sandbox, {
      stateDir,
      argv: plan.argv,
      binds: [...(io.binds ?? []), ...(io.writer?.makeBinds() ?? []), ...covers],
      trust: gate.trust,
      isMain: io.isMain === true,
    });
    return { lease, call, dialled };
  });
  const hasChannel = driver.channel !== 'port' || dialled !== undefined;
  const hasStarted = () => !hasChannel || statuses.some(({ event }) => event === 'started');
  let said = '';
  const stderr = (stream: Readable) => {
    io.stderr(stream);
    stream.on('data', (chunk: Buffer) => {
      if (carried || !hasStarted()) said = (said + chunk).slice(-4096);
    });
  };
  const options = {
    // A guest can read the variables of its jail's first process.
    env: driver.isOnePerJob ? {} : { ...inheritedEnv(), ...lease.env, ...sandbox.env },
    ...(!carried && { input, stdout: io.stdout }),
    stderr,
    files: call.files,
    channel: driver.channel === 'port' ? undefined : openChannel,
  };
  // A daemon that acq's backend started serves other sandboxes too, so there the descendants are left alone.
  const tree = driver.isOnePerJob;
  const prefix = carrier && driver.channel === 'stdio' ? carrier.STDIO_AS_CHANNEL : [];
  const child = await handle
    .start([...prefix, ...call.argv], options, { tree })
    .finally(() => call.files?.forEach(closeSync));
  call.onStart?.(child.pid);
  const client = { ...identify(child.pid), tree };
  if (startsEarly) {
    await io.writer?.begin().catch(async (error) => {
      await stopGroup(client);
      throw error;
    });
  }
  if (stdin) sendSecretsAndInput(stdin, io);

  let [hasTimedOut, isBeingKilled] = [false, false];
  const { startTimeoutMs = 600_000 } = sandbox;
  const timer = setTimeout(() => {
    hasTimedOut = !hasStarted();
    if (hasTimedOut) void stopGroup(client);
  }, startTimeoutMs);
  const ended = child.exited.then(async (ownCode): Promise<JobEnd> => {
    clearTimeout(timer);
    channel?.close();
    dialled?.close();
    await carried?.drain();
    if (hasDropped) io.say(UNSENT);
    const isCutOff = carried !== undefined && carriedCode === undefined;
    const code = carriedCode ?? (isCutOff ? ownCode || Exit.sandbox : ownCode);
    if (hasTimedOut) return { code, failure: timedOut(driver.jobStep, startTimeoutMs) };
    // A task that exits kills its visitors a moment before its teardown begins.
    if (code === signalExitCode('SIGKILL') && lease.kind === 'task' && !io.isMain) await sleep(1000);
    if (code !== 0 && !handle.isOpen()) return { code, failure: handle.removed() };
    if (hasStarted() && !isBeingKilled && (isCutOff || code === signalExitCode('SIGKILL'))) {
      const failure = (await driver.explainEnd?.(sandbox)) ?? (isCutOff ? cutOff(driver.jobStep, said) : undefined);
      if (failure) return { code, failure };
    }
    if (code === 0 || (hasStarted() && statuses.length <= 1)) return { code };
    return { code, failure: await diagnose(sandbox, { code, statuses, said }) };
  });
  const send = (order: Order) => hasStarted() && channel?.send(order) === true;
  const stop = async () => {
    if (send({ signal: 'SIGTERM' })) await within(STOP_MS, ended);
  };
  const kill: RunningJob['kill'] = async (killInside) => {
    isBeingKilled = true;
    // On acq the call that confirms it takes a while to arrive.
    send({ signal: 'SIGTERM' });
    try {
      await killInside();
      // The client still has the command's last output to pass on.
      await within(STOP_MS, child.exited);
    } finally {
      await stopGroup(client);
    }
  };
  const passIn = (socket: Duplex, port: number) => (channel ? channel.passIn(socket, port) : void socket.destroy());
  return { started, ended, send, passIn, stop, kill };
}
