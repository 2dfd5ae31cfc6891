import { once } from 'node:events';
import { fstatSync, statSync } from 'node:fs';
import { devNull } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { isatty } from 'node:tty';
import { Exit, errorCode, Failure } from '../../base/failure.ts';
import { isOutputShared, lostOutput, printJson, warn } from '../../base/output.ts';
import { flushOutput, relayTo } from '../../base/relay.ts';
import { signalExitCode } from '../../base/signals.ts';
import { formatDuration } from '../../base/time.ts';
import { runCommand, TIMED_OUT } from '../../sandbox/command.ts';
import type { JobOptions, JobSpec, RunningJob } from '../../sandbox/job-types.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import type { Invocation } from '../../settings/settings.ts';
import { durationFlag, textFlag } from '../flags.ts';
import { terminalApprover } from './approver.ts';
import { capture } from './capture.ts';
import { enterRawMode, resetScreen, terminalSize, terminalVariables } from './host-terminal.ts';
import { Interrupts } from './interrupt.ts';

/** How long a slow reader is given for a signalled command's output, such as what its trap prints. */
const LAST_WORDS_MS = 3000;
const MOST_HELD = 200;
const CTRL_C = 3;

export interface Foreground extends JobSpec, Pick<JobOptions, 'role' | 'command'> {
  /** What the JSON calls the box. */
  id: string;
  /** Gets the exit code, also where the process then dies of Ctrl-C. */
  onEnd?: (exitCode: number) => void;
}

/** A job in the background is stopped as soon as it reads its terminal, and nohup leaves a /dev/null that fails a read. */
function stdinFor(isInteractive: boolean): typeof process.stdin | undefined {
  if (isatty(0)) return isInteractive ? process.stdin : undefined;
  const stdin = fstatSync(0);
  return stdin.isCharacterDevice() && stdin.rdev === statSync(devNull).rdev ? undefined : process.stdin;
}

function lostInput(error: unknown): Failure {
  const what = `stdin could not be read (${errorCode(error)}), so the command was ended.`;
  return new Failure(Exit.sandbox, what, 'Check where it comes from, or add </dev/null.');
}

/** Runs a command with this process's stdio and signals, as `-i`, `-t`, `-w` and `--timeout` say. Returns its status. */
export async function runInForeground(
  call: Invocation,
  sandbox: Sandbox,
  { id, onEnd, ...given }: Foreground,
): Promise<number> {
  const { settings, flags } = call;
  const timeoutMs = durationFlag(call, 'timeout');
  const terminal = flags.tty ? terminalSize() : undefined;
  const input = stdinFor(flags.interactive === true);
  const leaveRawMode = terminal && input?.isTTY ? enterRawMode() : undefined;

  const interrupts = new Interrupts(terminal !== undefined);
  const [out, err] = [capture(), capture()];
  const impatient = interrupts.givenUp.then(() => sleep(LAST_WORDS_MS));
  const targets = settings.json ? [] : [process.stdout, process.stderr];
  const [stdout = out.sink, stderr = err.sink] = targets.map((target) => relayTo(target, undefined, impatient));
  let lost: Failure | undefined;
  const broken = [...targets, ...(input ? [input] : [])].map(async (stream) => {
    const [error] = await once(stream, 'error');
    lost ??= stream === input ? lostInput(error) : lostOutput(error);
    return 'SIGPIPE' as const;
  });
  const interrupted = Promise.race([interrupts.givenUp, ...broken]);
  // A line of ours would break into a full-screen program's picture, so there it waits for the end.
  const held: string[] = [];
  const say = terminal ? (message: string) => void (held.length < MOST_HELD && held.push(message)) : warn;
  let lastKey: number | undefined;
  const onStart = (running: RunningJob) => {
    interrupts.running = running;
    if (!terminal) return;
    const resize = () => running.send({ resize: terminalSize() });
    for (const target of targets) target.on('resize', resize);
    void running.started.then(resize);
    input?.on('data', (keys) => {
      lastKey = keys.at(-1);
    });
  };
  const variables = { ...(terminal && terminalVariables()), ...given.variables };
  const workdir = textFlag(call, 'workdir');
  const questions = terminal || input?.isTTY ? undefined : terminalApprover();
  const options = {
    ...given,
    approver: questions?.approver,
    timeoutMs,
    guest: { ...given.guest, terminal, mergeOutput: !settings.json && !terminal && isOutputShared() },
    variables,
    workdir,
    input,
    stdout,
    stderr,
    interrupted,
    say,
    onStart,
  };
  const { end, code, failure } = await runCommand(sandbox, options).finally(async () => {
    await questions?.end();
    await Promise.race([interrupts.givenUp, flushOutput()]);
    leaveRawMode?.();
  });

  if (terminal && !settings.json && (end !== 'exited' || failure || code > 130)) resetScreen();
  for (const message of held) warn(message);
  if (end === 'timeout') warn(`the command timed out after ${formatDuration(timeoutMs ?? 0)}.`);
  if (failure) warn(failure.message);
  if (lost) warn(lost.message);
  const killedCode = async () => (end === 'timeout' ? TIMED_OUT : signalExitCode(await interrupted));
  const ownCode = lost?.exitCode ?? (end === 'exited' ? code : (failure?.exitCode ?? (await killedCode())));
  const exitCode = interrupts.signal === 'SIGINT' && !failure ? signalExitCode('SIGINT') : ownCode;
  const result = {
    box_id: id,
    exit_code: exitCode,
    stdout: out.text(),
    stderr: err.text(),
    timed_out: end === 'timeout',
    stdout_truncated: out.isCut(),
    stderr_truncated: err.isCut(),
  };
  if (settings.json) printJson({ result });
  onEnd?.(exitCode);
  if (exitCode !== signalExitCode('SIGINT')) return exitCode;
  if (interrupts.signal === 'SIGINT') await interrupts.dieOfCtrlC(process.pid);
  // In raw mode the key went to the guest alone, so we do what the terminal would have done.
  else if (leaveRawMode && lastKey === CTRL_C) await interrupts.dieOfCtrlC(0);
  return exitCode;
}
