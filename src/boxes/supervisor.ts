import type { Readable } from 'node:stream';
import { asFailure, Exit, errorText, Failure } from '../base/failure.ts';
import { onStopSignal } from '../base/signals.ts';
import { formatDuration } from '../base/time.ts';
import { waitFor } from '../base/wait.ts';
import { LeaseHandle } from '../lease/handle.ts';
import type { Outcome } from '../sandbox/command.ts';
import { runCommand } from '../sandbox/command.ts';
import type { Invocation, Settings } from '../settings/settings.ts';
import { commandIn } from './agent.ts';
import type { BoxOrder } from './detach.ts';
import { detachFor, readBoxOrder } from './detach.ts';
import { enter } from './enter.ts';
import { type Box, readBox } from './store/boxes.ts';
import { now } from './store/ids.ts';
import { OutputWriter } from './store/output.ts';
import { cancelRequestedAt, type Run, readRun, requestCancel, runFolder, writeRun } from './store/runs.ts';

/* The supervisor of one run. It writes the output and the exit status on the host, where no guest can reach them. */

type Verdict = Pick<Run, 'state' | 'exitStatus' | 'reason'>;

/** What a run gets from its caller, and no record holds. */
type Given = Pick<BoxOrder, 'variables' | 'workdir'>;

export async function startRun(
  settings: Settings,
  { boxId, runId, command, timeoutMs, ...given }: NonNullable<Box['work']> & { boxId: string } & Given,
): Promise<Run> {
  // All that it needs is in the lease, so a settings file that changes cannot fail it.
  const supervisor = await detachFor('_run', settings, ['--config', '/dev/null']);
  const owner = supervisor.id;
  const run: Run = { version: 1, id: runId, boxId, command, timeoutMs, state: 'admitted', owner, admittedAt: now() };
  writeRun(settings.stateDir, run);
  await supervisor.begin({ boxIds: [boxId], runId, ...given });
  return run;
}

function afterBox({ ending }: Box): Verdict {
  if (ending?.reason === 'requested') return { state: 'cancelled', reason: 'its box was stopped.' };
  if (ending?.reason === 'ttl') return { state: 'timed_out', reason: 'its box reached its time to live.' };
  return { state: 'lost', reason: 'its sandbox was removed under it.' };
}

function judge({ end, code, failure }: Outcome, { timeoutMs = 0 }: Run): Verdict {
  if (end === 'exited')
    return { state: code === 0 ? 'completed' : 'failed', exitStatus: code, reason: failure?.message };
  if (failure) return { state: 'lost', reason: failure.message };
  if (end === 'interrupted') return { state: 'cancelled', reason: 'it was cancelled.' };
  return { state: 'timed_out', reason: `it ran for longer than ${formatDuration(timeoutMs)}.` };
}

async function carryOut(call: Invocation, run: Run, box: Box, given: Given): Promise<Outcome> {
  const { stateDir } = call.settings;
  const folder = runFolder(stateDir, run);
  const output = new OutputWriter(folder);
  let unsaved: Failure | undefined;
  const save = (chunk: Buffer) => {
    try {
      if (!unsaved) output.append(chunk);
    } catch (error) {
      unsaved = new Failure(Exit.setup, `its output cannot be saved: ${errorText(error)}.`, 'Free some space.');
    }
  };
  const sink = (stream: Readable) => void stream.on('data', save);
  const say = (message: string) => save(Buffer.from(`agor-sandbox: ${message}\n`));
  const entered = enter(stateDir, box.sandbox);
  const job = await commandIn(entered, run.command, call, say);
  const outcome = await runCommand(entered.sandbox, {
    ...job,
    role: 'command',
    workdir: given.workdir,
    variables: { ...job.variables, ...given.variables },
    timeoutMs: run.timeoutMs,
    guest: { ...job.guest, mergeOutput: true },
    stdout: sink,
    stderr: sink,
    say,
    interrupted: waitFor(folder, () => unsaved ?? cancelRequestedAt(stateDir, run)),
    onStart: () => writeRun(stateDir, Object.assign(run, { state: 'running', startedAt: now() })),
  });
  if (unsaved) throw unsaved;
  return outcome;
}

export async function runSupervisor(call: Invocation): Promise<number> {
  const { stateDir } = call.settings;
  const { boxIds, runId = '', ...given } = readBoxOrder();
  const [boxId = ''] = boxIds;
  const [run, box] = [readRun(stateDir, { boxId, id: runId }), readBox(stateDir, boxId)];
  if (!run || !box) return Exit.input;
  onStopSignal(() => requestCancel(stateDir, run));
  const outcome = await carryOut(call, run, box, given).catch((error): Outcome => {
    const failure = asFailure(error);
    return { end: 'exited', code: failure.exitCode, failure };
  });
  const wentWithBox = outcome.failure && !new LeaseHandle(stateDir, box.sandbox).isOpen();
  const verdict = wentWithBox ? afterBox(readBox(stateDir, boxId) ?? box) : judge(outcome, run);
  writeRun(stateDir, { ...run, ...verdict, endedAt: now() });
  return 0;
}
