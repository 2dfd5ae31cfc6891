import { runKeeper } from '../../boxes/keeper.ts';
import { runQueue } from '../../boxes/queue.ts';
import { runSupervisor } from '../../boxes/supervisor.ts';
import type { Invocation } from '../../settings/settings.ts';
import { type Action, runSubcommand, type Subcommand } from '../subcommands.ts';
import * as boxes from './boxes.ts';
import { create } from './create.ts';
import { exec } from './exec.ts';
import { fanout } from './fanout.ts';
import { output } from './output.ts';
import { planClean } from './plan-clean.ts';
import { planDiff } from './plan-diff.ts';
import { planOutput } from './plan-output.ts';
import * as plans from './plans.ts';
import * as runs from './runs.ts';

const ACTIONS = {
  create,
  list: boxes.list,
  view: boxes.view,
  stop: boxes.stop,
  exec,
  run: runs.start,
  'runs list': runs.list,
  'runs view': runs.view,
  'runs cancel': runs.cancel,
  'runs output': output,
  fanout,
  'plans list': plans.list,
  'plans output': planOutput,
  'plans diff': planDiff,
  'plans cancel': plans.cancel,
  'plans clean': planClean,
} satisfies Record<string, Action>;

const BACKGROUND = new Map<string | undefined, Action>([
  ['_keep', runKeeper],
  ['_queue', runQueue],
  ['_run', runSupervisor],
]);

const WITHOUT_DRY_RUN: (keyof typeof ACTIONS)[] = ['stop', 'exec', 'run', 'runs cancel', 'plans cancel', 'plans clean'];

export async function runBox(subcommand: Subcommand | undefined, call: Invocation): Promise<number> {
  const background = subcommand || call.settings.dryRun ? undefined : BACKGROUND.get(call.words[0]);
  if (background) return background(call);
  return runSubcommand({ name: 'box', actions: ACTIONS, withoutDryRun: WITHOUT_DRY_RUN }, subcommand, call);
}
