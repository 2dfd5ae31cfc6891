import { constants } from 'node:os';
import type { Duplex, Readable, Writable } from 'node:stream';
import type { Options } from 'execa';
import { Exit, Failure } from './failure.ts';
import { within } from './time.ts';

export type Env = Record<string, string | undefined>;
/** Where a child's output goes. A function gets the stream before anything is read from it. */
export type Sink = 'inherit' | 'ignore' | ((stream: Readable) => void);

export interface StartOptions {
  /** The child's whole environment: nothing is inherited. */
  env: Env;
  cwd?: string;
  /** Written to stdin, which is then closed. Without it stdin is /dev/null. */
  input?: string | Uint8Array | Readable;
  /** Written to descriptor 4, for what must be in neither argv nor the environment. */
  privateInput?: string;
  /** Gets the other end of descriptor 5, a socket, before the program runs. */
  channel?: (socket: Duplex) => void;
  stdout?: Sink;
  stderr?: Sink;
  /** Gets the new process group's id before the program runs. If it throws, the program never does. */
  beforeRun?: (pid: number) => void;
  /** Someone else ends it if this process dies, so it is not killed at once. */
  isSupervised?: boolean;
}

export interface Child {
  /** Also the id of its process group. */
  pid: number;
  /** Its exit code, or 128+N after signal N, once its output has been read. */
  exited: Promise<number>;
}

export interface Result {
  code: number;
  timedOut: boolean;
  stdout: string;
  stderr: string;
}

/**
 * The first read holds the program back until its group is on record, so no SIGKILL finds a process that nobody knows
 * of. The second kills the group if we die before the program ends.
 */
const TETHER = 'read _ <&3 || exit; { read _ <&3 || kill -9 0; } <&- >&- 2>&- 4<&- 5<&- & exec "$@" 3<&-';
/** A daemon that the child started may hold its pipes for ever, so silence after the exit ends the wait. */
const QUIET_MS = 250;

/** A dry run spawns nothing, so execa is loaded here and not at start-up. */
async function loadExeca() {
  return (await import('./execa.ts')).execa;
}

export function signalExitCode(name: NodeJS.Signals): number {
  return 128 + constants.signals[name];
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

function feed(stream: Writable, input: string | Uint8Array | Readable): void {
  // A child that exits without reading is reported by its exit code.
  stream.on('error', () => {});
  if (typeof input === 'string' || input instanceof Uint8Array) stream.end(input);
  else input.pipe(stream);
}

/** Starts a program in a process group of its own, which does not outlive this process. */
export async function start(argv: readonly string[], options: StartOptions): Promise<Child> {
  const { env, cwd = '/', input, privateInput, stdout = 'ignore', stderr = 'ignore' } = options;
  const sinks = [stdout, stderr];
  const stdio = [
    input === undefined ? 'ignore' : 'pipe',
    ...sinks.map((sink) => (typeof sink === 'string' ? sink : 'pipe')),
  ];
  const execa = await loadExeca();
  const child = execa('/bin/sh', ['-c', TETHER, 'agor-sandbox', ...argv], {
    cwd,
    env,
    extendEnv: false,
    detached: true,
    buffer: false,
    reject: false,
    stdio: [...stdio, 'pipe', privateInput === undefined ? 'ignore' : 'pipe', options.channel ? 'pipe' : 'ignore'],
  } as unknown as Options);
  if (child.pid === undefined) {
    const what = `${argv[0]} could not be started: ${(await child).originalMessage}.`;
    throw new Failure(Exit.sandbox, what, "Check this host's limits on processes, memory and open files.");
  }
  const [stdin, out, err, tether, extra] = child.stdio as unknown as [Writable, Readable, Readable, Writable, Writable];
  const outputs = [out, err].filter((stream, index) => {
    const sink = sinks[index];
    if (typeof sink === 'function') sink(stream);
    return typeof sink === 'function';
  });
  const exited = new Promise<number>((resolve) => {
    child.once('exit', (code, name) => resolve(name ? signalExitCode(name) : (code ?? 1)));
  }).then(async (code) => {
    tether.end('\n');
    await Promise.all(outputs.map(drain));
    return code;
  });
  options.channel?.((child.stdio as unknown as Duplex[])[5] as Duplex);
  tether.on('error', () => {});
  try {
    options.beforeRun?.(child.pid);
  } catch (error) {
    tether.destroy();
    throw error;
  }
  tether.write(options.isSupervised ? '\n\n' : '\n');
  if (input !== undefined) feed(stdin, input);
  if (privateInput !== undefined) feed(extra, privateInput);
  return { pid: child.pid, exited };
}

export interface RunOptions extends Omit<StartOptions, 'stdout' | 'stderr'> {
  timeoutMs: number;
  encoding?: 'utf8' | 'latin1';
  /** The output is kept whole, however long it is. */
  keepsAll?: boolean;
  onOutput?: (stream: 'stdout' | 'stderr', chunk: Buffer) => void;
}

/** The end of a longer output is kept. */
const MOST_CAPTURED = 4 * 1024 * 1024;

/** Runs a program to its end, or kills its whole group at the time limit. `launch` may be a lease's own `start`. */
export async function run(argv: readonly string[], options: RunOptions, launch = start): Promise<Result> {
  const text = { stdout: '', stderr: '' };
  const collect = (name: keyof typeof text) => (stream: Readable) => {
    stream.setEncoding(options.encoding ?? 'utf8').on('data', (chunk: string) => {
      text[name] = options.keepsAll ? text[name] + chunk : (text[name] + chunk).slice(-MOST_CAPTURED);
      options.onOutput?.(name, Buffer.from(chunk));
    });
  };
  const child = await launch(argv, { ...options, stdout: collect('stdout'), stderr: collect('stderr') });
  const inTime = await within(options.timeoutMs, child.exited);
  if (inTime === undefined) {
    try {
      process.kill(-child.pid, 'SIGKILL');
    } catch {
      // It ended in the same moment.
    }
  }
  const code = inTime ?? (await child.exited);
  return { code, timedOut: inTime === undefined, ...text };
}

export interface Detached {
  pid: number;
  stdin: Writable;
}

/** Starts a program that outlives this process, in a session of its own. */
export async function startDetached(
  argv: readonly string[],
  options: { env: Env; stderr?: 'inherit' | 'ignore' },
): Promise<Detached> {
  const [file = '', ...args] = argv;
  const execa = await loadExeca();
  const child = execa(file, args, {
    cwd: '/',
    env: options.env,
    extendEnv: false,
    detached: true,
    reject: false,
    stdio: ['pipe', 'ignore', options.stderr ?? 'ignore'],
  });
  if (child.pid === undefined) {
    const what = `${file} could not be started: ${(await child).originalMessage}.`;
    throw new Failure(Exit.sandbox, what, "Check this host's limits on processes, memory and open files.");
  }
  child.stdin.on('error', () => {});
  child.unref();
  return { pid: child.pid, stdin: child.stdin };
}

/** The last lines that a failed program printed, as one line of a message. */
export function lastWords(result: Pick<Result, 'stdout' | 'stderr'>, lines = 4): string {
  const said = (result.stderr.trim() || result.stdout.trim()).split('\n').map((line) => line.trim().slice(0, 300));
  return said.filter(Boolean).slice(-lines).join(' | ') || 'it printed nothing';
}
