import { Exit, Failure } from '../../base/failure.ts';
import { printable, warn, writeAll } from '../../base/output.ts';
import { quoteWords } from '../../base/shell.ts';
import { shown, table } from '../../base/table.ts';
import { waitFor } from '../../base/wait.ts';
import { markEnding, reportStop, stopBox, untilQuiet } from '../../boxes/end.ts';
import { findPlan } from '../../boxes/find.ts';
import { type Box, isOver } from '../../boxes/store/boxes.ts';
import { storeFolder } from '../../boxes/store/folders.ts';
import { outputTail } from '../../boxes/store/output.ts';
import { type FanoutPlan, listPlans } from '../../boxes/store/plans.ts';
import { listRuns, runFolder } from '../../boxes/store/runs.ts';
import type { Invocation, Settings } from '../../settings/settings.ts';

import { type Item, planText, planView, progressOf, readItems } from './plan-view.ts';
import { answer, reportTrouble } from './text.ts';

export function showPlan(settings: Settings, plan: FanoutPlan): { items: Item[]; code: number } {
  const { found, damaged } = readItems(settings.stateDir, plan);
  answer(settings, { plan: planView(settings.stateDir, plan, found) }, planText(plan, found));
  return { items: found, code: reportTrouble(damaged) };
}

export function nothingToWaitFor(): Failure {
  return new Failure(Exit.usage, '--wait needs a fanout with a command.', 'Give one after "--", or drop --wait.');
}

const SHOWN_LINES = 10;

function showEnd(stateDir: string, { id, label }: Box): void {
  const [run] = listRuns(stateDir, id).found;
  const text = run && outputTail(runFolder(stateDir, run), 4096).text.trimEnd();
  if (text)
    writeAll(2, `\n==> ${shown(label)} <==\n${printable(text.split(/\r?\n/).slice(-SHOWN_LINES).join('\n'))}\n`);
}

/** Prints each change of state to stderr, then the results. Exits 1 unless every command succeeded. */
export async function waitForPlan(settings: Settings, plan: FanoutPlan): Promise<number> {
  const { stateDir } = settings;
  if (plan.command.length === 0) throw nothingToWaitFor();
  const told = new Map<string, string>();
  const ended = await waitFor(storeFolder(stateDir, 'live'), () => {
    const { found } = readItems(stateDir, plan);
    const isDone = (item: Item) => !['queued', 'starting', 'running', 'stopping'].includes(progressOf(item));
    for (const item of found.filter((one) => told.get(one.box.id) !== progressOf(one))) {
      told.set(item.box.id, progressOf(item));
      const count = `[${found.filter(isDone).length}/${plan.boxIds.length}]`;
      writeAll(2, `${count} ${shown(item.box.label)}: ${progressOf(item)}\n`);
    }
    return found.every(({ box }) => isOver(box)) ? found : undefined;
  });
  const boxes = await Promise.all(ended.map(({ box }) => untilQuiet(stateDir, box)));
  for (const notice of new Set(boxes.flatMap(({ notices = [] }) => notices))) warn(notice);
  const { items, code } = showPlan(settings, plan);
  const removal = Math.max(0, ...boxes.map((box) => reportStop(stateDir, box)));
  const failed = items.filter(({ run }) => run?.state !== 'completed');
  for (const { box } of failed) showEnd(stateDir, box);
  if (failed.length === 0) return code || removal;
  warn(`${failed.length} of ${plan.boxIds.length} did not succeed; see "agor-sandbox box plans output ${plan.id}".`);
  return 1;
}

export async function list({ settings }: Invocation): Promise<number> {
  const { stateDir } = settings;
  const { found, damaged } = listPlans(stateDir);
  const plans = found.map((plan) => {
    const items = readItems(stateDir, plan);
    damaged.push(...items.damaged);
    return planView(stateDir, plan, items.found);
  });
  const rows = plans.map(({ id, requested_count, admitted, queued, created_at, command }) => {
    const active = admitted.filter((box) => !isOver(box)).length;
    return [id, requested_count, active, queued.length, created_at, quoteWords(command)];
  });
  const head = ['PLAN', 'BOXES', 'ACTIVE', 'QUEUED', 'CREATED', 'COMMAND'];
  answer(settings, { plans }, rows.length > 0 ? table([head, ...rows]) : 'No plans.');
  return reportTrouble(damaged);
}

export async function cancel({ settings, words: [id = ''] }: Invocation): Promise<number> {
  const { stateDir } = settings;
  const plan = findPlan(stateDir, id);
  const boxes = readItems(stateDir, plan).found.map(({ box }) => box);
  // From the back of the queue, so that no slot that comes free starts one of them.
  for (const box of boxes.toReversed()) if (!isOver(box)) await markEnding(stateDir, box.id, { reason: 'requested' });
  const stopped = await Promise.all(boxes.filter((box) => !box.endedAt).map((box) => stopBox(stateDir, box)));
  return Math.max(showPlan(settings, plan).code, ...stopped.map((box) => reportStop(stateDir, box)));
}
