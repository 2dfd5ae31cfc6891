import { once } from 'node:events';
import { driverOf } from '../../../backends/backends.ts';
import { Exit, Failure } from '../../../base/failure.ts';
import { printJson, warn } from '../../../base/output.ts';
import { flushOutput, relayTo } from '../../../base/relay.ts';
import { onStopSignal, signalExitCode } from '../../../base/signals.ts';
import { formatDuration, sleep } from '../../../base/time.ts';
import type { Settings } from '../../../settings/settings.ts';
import { type Call, durationFlag } from '../call.ts';
import { type Entry, findEntry, requireRunning } from '../find.ts';
import { type Entrance, enter, keyFor, runCommand, TIMED_OUT } from '../job.ts';
import { capture } from '../streams.ts';

/** How long a signalled command's output is still passed on, such as what its trap prints. */
const LAST_WORDS_MS = 3000;

async function entranceOf(settings: Settings, { id, isTask, backend, sandbox, directory }: Entry): Promise<Entrance> {
  if (!isTask) return enter(settings.stateDir, sandbox);
  if (backend && (await driverOf(backend)).isOnePerJob) {
    const what = `${id} is an Agor task on the ${backend} backend, where a jail holds one command and cannot be entered.`;
    const fix = `Its files are in ${directory || 'no folder of the host'}, and "agor-sandbox logs" has its output.`;
    throw new Failure(Exit.refused, what, fix);
  }
  // The task has already set git up in the guest's home.
  return enter(settings.stateDir, sandbox, { version: 1, env: { GIT_TERMINAL_PROMPT: '0' }, secrets: {} });
}

export async function exec(call: Call): Promise<number> {
  const { settings, words, rest: command } = call;
  const timeoutMs = durationFlag(call, 'timeout');
  const box = await requireRunning(settings.stateDir, findEntry(settings.stateDir, words[0] ?? ''));
  const entrance = await entranceOf(settings, box);
  const key = await keyFor(entrance, warn);

  const signalled = new Promise<NodeJS.Signals>(onStopSignal);
  const [out, err] = [capture(), capture()];
  const cutOff = signalled.then(() => sleep(LAST_WORDS_MS));
  const targets = settings.json ? [] : [process.stdout, process.stderr];
  const [stdout = out.sink, stderr = err.sink] = targets.map((target) => relayTo(target, undefined, cutOff));
  const broken = targets.map((target) => once(target, 'error').then(() => 'SIGPIPE' as const));
  const interrupted = Promise.race([signalled, ...broken]);
  const options = { command, timeoutMs, key, input: process.stdin, stdout, stderr, interrupted, say: warn };
  const { end, code, failure } = await runCommand(entrance, options);
  await Promise.race([signalled, flushOutput()]);

  if (end === 'timeout') warn(`the command timed out after ${formatDuration(timeoutMs ?? 0)}.`);
  if (failure) warn(failure.message);
  const killedCode = async () => (end === 'timeout' ? TIMED_OUT : signalExitCode(await interrupted));
  const exitCode = end === 'exited' ? code : (failure?.exitCode ?? (await killedCode()));
  const result = {
    box_id: box.id,
    exit_code: exitCode,
    stdout: out.text(),
    stderr: err.text(),
    timed_out: end === 'timeout',
    stdout_truncated: out.isCut(),
    stderr_truncated: err.isCut(),
  };
  if (settings.json) printJson({ result });
  return exitCode;
}
