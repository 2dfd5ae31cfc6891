import { Exit, Failure } from '../../base/failure.ts';
import { MIB } from '../../base/files.ts';
import { quoteWords } from '../../base/shell.ts';
import { shown } from '../../base/table.ts';
import { within } from '../../base/time.ts';
import { findApp } from '../../boxes/app.ts';
import { reportStop, stopBox } from '../../boxes/end.ts';
import { readDirectory } from '../../boxes/site.ts';
import { type Box, isOver } from '../../boxes/store/boxes.ts';
import { outputRange, outputTail } from '../../boxes/store/output.ts';
import { listRuns, type Run, requestCancel, runFolder, untilEnded } from '../../boxes/store/runs.ts';
import type { Invocation } from '../../settings/settings.ts';
import { output } from '../box/output.ts';
import { answer } from '../box/text.ts';
import { boxView, runView } from '../box/views.ts';
import { numberFlag } from '../flags.ts';

/* The commands for an app that has been started. */

/** A run gives its command two seconds after SIGTERM. */
const CANCEL_MS = 5000;

export function appOf(call: Invocation): Box | undefined {
  return findApp(call.settings.stateDir, readDirectory(call).directory);
}

export function runOf(stateDir: string, { id, work }: Box): Run | undefined {
  return listRuns(stateDir, id).found.find((run) => run.id === work?.runId);
}

function describe(app: Box, run: Run | undefined): string {
  const details = isOver(app)
    ? [app.ending?.failure?.what, run?.exitStatus !== undefined && `It exited with code ${run.exitStatus}.`]
    : (app.ports ?? []).map(({ port, url }) => `port ${port} is at ${url}`);
  return [`${app.state}: ${shown(quoteWords(app.work?.command ?? []))}`, ...details].filter(Boolean).join('\n');
}

export function printApp({ settings }: Invocation, app: Box | undefined): void {
  const run = app && runOf(settings.stateDir, app);
  const view = app && { ...boxView(app), run: run ? runView(settings.stateDir, run) : null };
  answer(settings, { app: view ?? null }, app ? describe(app, run) : 'No app has been started here.');
}

/** Its command gets SIGTERM first, since a server may have something to save. */
export async function endApp(stateDir: string, app: Box): Promise<Box> {
  const run = runOf(stateDir, app);
  if (run && !isOver(app)) {
    requestCancel(stateDir, run);
    await within(CANCEL_MS, untilEnded(stateDir, run));
  }
  return stopBox(stateDir, app);
}

export async function stop(call: Invocation): Promise<number> {
  const { stateDir } = call.settings;
  const found = appOf(call);
  const app = found && (await endApp(stateDir, found));
  printApp(call, app);
  return app ? reportStop(stateDir, app) : 0;
}

export async function status(call: Invocation): Promise<number> {
  const app = appOf(call);
  printApp(call, app);
  return app?.state === 'running' ? 0 : 1;
}

export function lastLines(stateDir: string, run: Run, count: number): string {
  const lines = outputTail(runFolder(stateDir, run), MIB).text.split(/(?<=\n)/);
  return lines.slice(-count).join('');
}

export async function logs(call: Invocation): Promise<number> {
  const { stateDir } = call.settings;
  const app = appOf(call);
  const run = app && runOf(stateDir, app);
  if (!run) {
    const what = app?.ending?.failure?.what ?? 'no app has run in this folder.';
    throw new Failure(Exit.input, what, 'Start one with "agor-sandbox app start -- CMD".');
  }
  const tail = numberFlag(call, 'tail', 1);
  const { base, end } = outputRange(runFolder(stateDir, run));
  const offset = tail === undefined ? base : Math.max(base, end - Buffer.byteLength(lastLines(stateDir, run, tail)));
  return output({ ...call, words: [run.boxId, run.id], flags: { ...call.flags, offset: String(offset) } });
}
