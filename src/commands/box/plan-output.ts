import { printJson, writeAll } from '../../base/output.ts';
import { shown } from '../../base/table.ts';
import { findPlan } from '../../boxes/find.ts';
import { KEPT_MIB, outputTail } from '../../boxes/store/output.ts';
import { listRuns, type Run, runFolder } from '../../boxes/store/runs.ts';
import type { Invocation } from '../../settings/settings.ts';

import { progressOf, readItems } from './plan-view.ts';
import { reportTrouble } from './text.ts';

const MIB = 1024 * 1024;

/** Prints what every run of a plan's boxes has written so far, oldest first. */
export async function planOutput({ settings: { stateDir, json }, words: [id = ''] }: Invocation): Promise<number> {
  const plan = findPlan(stateDir, id);
  const { found, damaged } = readItems(stateDir, plan);
  const runsOf = (boxId: string) => listRuns(stateDir, boxId).found.toReversed();
  const tailOf = (run: Run) => outputTail(runFolder(stateDir, run), json ? MIB : 2 * KEPT_MIB * MIB);
  if (json) {
    const view = (run: Run) => {
      const { text, isCut } = tailOf(run);
      return { run_id: run.id, state: run.state, exit_status: run.exitStatus ?? null, output: text, truncated: isCut };
    };
    const boxes = found.map(({ box }) => ({ box_id: box.id, label: box.label, runs: runsOf(box.id).map(view) }));
    printJson({ plan_id: plan.id, boxes });
    return reportTrouble(damaged);
  }
  for (const item of found) {
    const { box, run, position } = item;
    const exit = run?.exitStatus ? `, exit ${run.exitStatus}` : '';
    writeAll(1, `${position > 0 ? '\n' : ''}==> ${shown(box.label)} (${progressOf(item)}${exit}) <==\n`);
    for (const each of runsOf(box.id)) {
      const { text, isCut } = tailOf(each);
      writeAll(1, `${isCut ? '[earlier output is gone]\n' : ''}${text}${/[^\n]$/.test(text.slice(-1)) ? '\n' : ''}`);
    }
  }
  return reportTrouble(damaged);
}
