import type { Readable, Writable } from 'node:stream';
import { Exit, Failure } from '../../base/failure.ts';
import { printJson, warn } from '../../base/output.ts';
import type { Settings } from '../../base/settings.ts';
import { signalExitCode } from '../../base/spawn.ts';
import { formatDuration } from '../../base/time.ts';
import { guestGitEnv, readGitFacts } from '../../sandbox/guest-git.ts';
import { type Call, durationFlag } from '../call.ts';
import { type Entry, findEntry, requireRunning } from '../find.ts';
import { type Entrance, enter, keyFor, runCommand, TIMED_OUT } from '../job.ts';
import { onStopSignal } from '../wait.ts';

/** With --json, this much of the end of each stream is kept. */
const CAPTURED_BYTES = 1024 * 1024;

async function entranceOf(settings: Settings, { id, isTask, backend, sandbox, directory }: Entry): Promise<Entrance> {
  if (!isTask) return enter(settings.stateDir, sandbox);
  if (backend === 'local') {
    const what = `${id} is an Agor task on the local backend, where a jail holds one command and cannot be entered.`;
    const fix = `Its files are in ${directory || 'no folder of the host'}, and "agor-sandbox logs" has its output.`;
    throw new Failure(Exit.refused, what, fix);
  }
  const env = guestGitEnv(await readGitFacts(undefined, settings), settings);
  return enter(settings.stateDir, sandbox, { version: 1, env, secrets: {} });
}

function capture() {
  const chunks: Buffer[] = [];
  let [held, total] = [0, 0];
  const take = (chunk: Buffer) => {
    chunks.push(chunk);
    held += chunk.length;
    total += chunk.length;
    while (held - (chunks[0]?.length ?? 0) >= CAPTURED_BYTES) held -= chunks.shift()?.length ?? 0;
  };
  return {
    sink: (stream: Readable) => void stream.on('data', take),
    text: () => Buffer.concat(chunks).subarray(-CAPTURED_BYTES).toString(),
    isCut: () => total > CAPTURED_BYTES,
  };
}

/** Passes output on at the reader's pace. */
function passTo(target: Writable, onClosed: () => void): (stream: Readable) => void {
  return (stream) => {
    target.on('error', () => {
      stream.unpipe(target).resume();
      onClosed();
    });
    stream.pipe(target, { end: false });
  };
}

/** Exiting would drop what a slow reader has not taken yet. */
function flushed(target: Writable): Promise<unknown> | undefined {
  return target.writableLength > 0 ? new Promise((resolve) => target.write('', resolve)) : undefined;
}

export async function exec(call: Call): Promise<number> {
  const { settings, words, rest: command } = call;
  const timeoutMs = durationFlag(call, 'timeout');
  const box = await requireRunning(settings.stateDir, findEntry(settings.stateDir, words[0] ?? ''));
  const entrance = await entranceOf(settings, box);
  const key = keyFor(entrance, warn);

  let interrupt: (signal: NodeJS.Signals) => void = () => {};
  const interrupted = new Promise<NodeJS.Signals>((resolve) => {
    interrupt = resolve;
  });
  const sources: Readable[] = [];
  const signalled = new Promise<NodeJS.Signals>(onStopSignal).then((signal) => {
    // A reader that has stalled must not hold up the exit.
    for (const source of sources) source.unpipe().resume();
    interrupt(signal);
  });
  const [out, err] = [capture(), capture()];
  const sinkFor = (target: Writable) => (stream: Readable) => {
    sources.push(stream);
    passTo(target, () => interrupt('SIGPIPE'))(stream);
  };
  const [stdout, stderr] = settings.json ? [out.sink, err.sink] : [sinkFor(process.stdout), sinkFor(process.stderr)];
  const input = process.stdin;
  const errand = { command, timeoutMs, key, input, stdout, stderr, interrupted, say: warn };
  const { end, code, failure } = await runCommand(entrance, errand);
  await Promise.race([signalled, Promise.all([flushed(process.stdout), flushed(process.stderr)])]);

  if (end === 'timeout') warn(`the command timed out after ${formatDuration(timeoutMs ?? 0)}.`);
  if (failure) warn(failure.message);
  const killedCode = async () => (end === 'timeout' ? TIMED_OUT : signalExitCode(await interrupted));
  const exitCode = end === 'exited' ? code : (failure?.exitCode ?? (await killedCode()));
  const result = {
    ...{ box_id: box.id, exit_code: exitCode, stdout: out.text(), stderr: err.text(), timed_out: end === 'timeout' },
    ...{ stdout_truncated: out.isCut(), stderr_truncated: err.isCut() },
  };
  if (settings.json) printJson({ result });
  return exitCode;
}
