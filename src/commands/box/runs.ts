import { Exit, Failure } from '../../base/failure.ts';
import { warn } from '../../base/output.ts';
import { quoteWords } from '../../base/shell.ts';
import { table } from '../../base/table.ts';
import { waitFor } from '../../base/wait.ts';
import { checkKey, enter } from '../../boxes/enter.ts';
import { findBox, findRun, requireRunning } from '../../boxes/find.ts';
import { applyGiven } from '../../boxes/given-settings.ts';
import { newId } from '../../boxes/store/ids.ts';
import { isLive, listRuns, requestCancel, runFolder } from '../../boxes/store/runs.ts';
import { startRun } from '../../boxes/supervisor.ts';
import type { Invocation } from '../../settings/settings.ts';
import { durationFlag, textFlag } from '../flags.ts';
import { answer, fieldLines, reportTrouble } from './text.ts';
import { runView } from './views.ts';

/** Longer than a supervisor waits for the backend. */
const CANCEL_MS = 60_000;

export async function start(call: Invocation): Promise<number> {
  const { settings, words, rest: command } = call;
  const { stateDir } = settings;
  const timeoutMs = durationFlag(call, 'timeout');
  const box = await requireRunning(stateDir, findBox(stateDir, words[0] ?? ''));
  const { sandbox, madeWith } = enter(stateDir, box.sandbox);
  checkKey(sandbox, warn);
  const given = {
    variables: applyGiven(call, madeWith),
    workdir: textFlag(call, 'workdir'),
  };
  const run = await startRun(settings, { boxId: box.id, runId: newId('run'), command, timeoutMs, ...given });
  answer(settings, { run: runView(stateDir, run) }, run.id);
  return 0;
}

export async function list({ settings, words: [name = ''] }: Invocation): Promise<number> {
  const { stateDir } = settings;
  const { found, damaged } = listRuns(stateDir, findBox(stateDir, name).id);
  const rows = found.map((run) => [run.id, run.state, run.exitStatus, run.admittedAt, quoteWords(run.command)]);
  const text = rows.length > 0 ? table([['RUN', 'STATE', 'EXIT', 'ADMITTED', 'COMMAND'], ...rows]) : 'No runs.';
  answer(settings, { runs: found.map((run) => runView(stateDir, run)) }, text);
  return reportTrouble(damaged);
}

export async function view({ settings, words: [name = '', id] }: Invocation): Promise<number> {
  const run = runView(settings.stateDir, findRun(settings.stateDir, name, id));
  answer(settings, { run }, fieldLines({ ...run, command: quoteWords(run.command) }));
  return 0;
}

/** Returns once the run's processes are gone. A run that has ended stays as it is. */
export async function cancel({ settings, words: [name = '', id] }: Invocation): Promise<number> {
  const { stateDir } = settings;
  const before = findRun(stateDir, name, id);
  if (isLive(before)) requestCancel(stateDir, before);
  const deadline = Date.now() + CANCEL_MS;
  const run = await waitFor(runFolder(stateDir, before), () => {
    const latest = findRun(stateDir, before.boxId, before.id);
    if (!isLive(latest)) return latest;
    if (Date.now() < deadline) return undefined;
    const what = `the supervisor of ${latest.id} (process ${latest.owner.pid}) does not answer.`;
    throw new Failure(Exit.sandbox, what, `Run "agor-sandbox box stop ${latest.boxId}" to end the command.`);
  });
  answer(settings, { run: runView(stateDir, run) }, `${run.id} ${run.state}`);
  if (!isLive(before) || run.state !== 'lost') return 0;
  warn(`${run.id} is lost: ${run.reason}`);
  return Exit.sandbox;
}
