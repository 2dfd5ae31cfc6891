import type { Duplex, Readable, Writable } from 'node:stream';
import type { Options } from 'execa';
import { passOver } from '../protocol/debug.ts';
import { Exit, Failure } from './failure.ts';
import { signalExitCode } from './signals.ts';
import { within } from './time.ts';

export type Env = Record<string, string | undefined>;
/** Gets a child's output before anything is read from it. */
export type Sink = (stream: Readable) => void;

export interface StartOptions {
  /** The child's whole environment: nothing is inherited. */
  env: Env;
  cwd?: string;
  /** Written to stdin, which is then closed. Without it stdin is /dev/null. */
  input?: string | Uint8Array | Readable;
  /** Open files, which become its descriptors 4, 6 and 7. */
  files?: number[];
  /** Gets the other end of descriptor 5, a socket, before anything is read from it. */
  channel?: (socket: Duplex) => void;
  stdout?: Sink | 'inherit' | 'ignore';
  stderr?: Sink | 'inherit' | 'ignore';
  /** Which output is kept for the result. */
  buffer?: Options['buffer'];
  encoding?: 'utf8' | 'latin1';
  /** Its whole group is killed after this long. */
  timeoutMs?: number;
  /** Gets the new group's id. The program waits for that, here or on its channel, and is ended if it throws. */
  beforeRun?: (pid: number) => void;
  /** Someone else ends it if this process dies, so it is not killed at once. */
  isSupervised?: boolean;
}

export interface Child {
  /** Also the id of its process group. */
  pid: number;
  /** Its exit code, or 128+N after signal N, once its output has been read. */
  exited: Promise<number>;
  result(): Promise<Result>;
}

export interface Result {
  code: number;
  timedOut: boolean;
  stdout: string;
  stderr: string;
}

/** Holds a program back until its group is on record, so no SIGKILL finds a process that nobody knows of. */
const HOLD = 'read _ <&3 || exit; ';
/** Kills the group if we die before the program ends. */
const TETHER = '{ read _ <&3 || kill -9 0; } <&- >&- 2>&- 4<&- 5<&- 6<&- 7<&- & exec "$@" 3<&-';
/** A daemon that the child started may hold its pipes for ever, so silence after the exit ends the wait. */
const QUIET_MS = 250;

/** Starts a program in a session of its own. Many commands spawn nothing, so execa is loaded only here. */
async function spawn([file = '', ...args]: readonly string[], options: object) {
  const { execa } = await import('execa');
  const child = execa(file, args, {
    cwd: '/',
    extendEnv: false,
    detached: true,
    reject: false,
    ...(options as Options),
  });
  if (child.pid !== undefined) return { child, pid: child.pid };
  const what = `a program could not be started: ${(await child).originalMessage}.`;
  throw new Failure(Exit.sandbox, what, "Check this host's limits on processes, memory and open files.");
}

async function drain(stream: Readable): Promise<void> {
  let active = true;
  const closed = new Promise<true>((resolve) =>
    stream.closed ? resolve(true) : stream.once('close', () => resolve(true)),
  );
  const touch = () => {
    active = true;
  };
  stream.prependListener('data', touch).on('resume', touch);
  while (active || stream.isPaused()) {
    active = false;
    if (await within(QUIET_MS, closed)) return;
    // Lets waiting data be read first, in case the timer fired only because this process was held up.
    await new Promise(setImmediate);
  }
}

/** Starts a program in a process group of its own, which does not outlive this process. */
export async function start(argv: readonly string[], options: StartOptions): Promise<Child> {
  const { env, cwd = '/', input, files, channel, buffer = false, encoding, timeoutMs, beforeRun } = options;
  const sinks = [options.stdout ?? 'ignore', options.stderr ?? 'ignore'];
  const stdio = [
    input === undefined ? 'ignore' : 'pipe',
    ...sinks.map((sink) => (typeof sink === 'string' ? sink : 'pipe')),
    'pipe',
    files?.[0] ?? 'ignore',
    channel ? 'pipe' : 'ignore',
    ...(files?.slice(1) ?? []),
  ];
  const limits = { timeout: timeoutMs, killSignal: 'SIGKILL' };
  const isHeld = beforeRun && !channel;
  const { child, pid } = await spawn(['/bin/sh', '-c', isHeld ? HOLD + TETHER : TETHER, 'agor-sandbox', ...argv], {
    cwd,
    env,
    input,
    stdio,
    buffer,
    encoding,
    stripFinalNewline: false,
    ...limits,
  });
  const streams = child.stdio as unknown as Duplex[];
  const tether = (streams[3] as Duplex).on('error', passOver('a pipe to a child'));
  const outputs = sinks.flatMap((sink, index) => {
    if (typeof sink === 'string') return [];
    sink(streams[index + 1] as Duplex);
    return streams[index + 1] as Duplex;
  });
  const exited = new Promise<number>((resolve) => {
    child.once('exit', (code, name) => resolve(name ? signalExitCode(name) : (code ?? 1)));
  }).then(async (code) => {
    // At the time limit execa kills the leader alone. Without its line, the tether kills the rest.
    tether.end(child.killed || options.isSupervised ? undefined : '\n').resume();
    await Promise.all([tether, ...outputs].map(drain));
    return code;
  });
  // execa would soon drain a stream that nobody has paused or read.
  channel?.((streams[5] as Duplex).pause());
  try {
    beforeRun?.(pid);
  } catch (error) {
    tether.destroy();
    throw error;
  }
  if (isHeld) tether.write('\n');
  if (options.isSupervised) tether.write('\n');
  const result = async () => {
    const code = await exited;
    for (const stream of outputs) stream.destroy();
    const { timedOut, stdout = '', stderr = '' } = await child;
    return { code, timedOut, stdout: String(stdout), stderr: String(stderr) };
  };
  return { pid, exited, result };
}

export interface RunOptions extends Omit<StartOptions, 'stdout' | 'stderr'> {
  onOutput?: (stream: 'stdout' | 'stderr', chunk: Buffer) => void;
}

/** Runs a program to its end. `launch` may be a lease's own `start`. */
export async function run(
  argv: readonly string[],
  { onOutput, ...options }: RunOptions,
  launch = start,
): Promise<Result> {
  const watch = (name: 'stdout' | 'stderr') => (stream: Readable) => {
    if (onOutput) stream.setEncoding('utf8').on('data', (text) => onOutput(name, Buffer.from(text)));
  };
  return (await launch(argv, { buffer: true, ...options, stdout: watch('stdout'), stderr: watch('stderr') })).result();
}

/** Starts a program that outlives this process. */
export async function startDetached(argv: readonly string[], options: { env: Env; stderr?: 'inherit' | 'ignore' }) {
  const { child, pid } = await spawn(argv, { env: options.env, stdio: ['pipe', 'ignore', options.stderr ?? 'ignore'] });
  child.unref();
  return { pid, stdin: (child.stdin as Writable).on('error', passOver('a pipe to a child')) };
}

/** The last lines that a failed program printed, as one line of a message. */
export function lastWords(result: Pick<Result, 'stdout' | 'stderr'>, lines = 4): string {
  const said = (result.stderr.trim() || result.stdout.trim()).split('\n').map((line) => line.trim().slice(0, 300));
  return said.filter(Boolean).slice(-lines).join(' | ').replace(/\.$/, '') || 'it printed nothing';
}
