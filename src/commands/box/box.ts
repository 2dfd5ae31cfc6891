import { Exit, Failure } from '../../base/failure.ts';
import { shown } from '../../base/table.ts';
import { runKeeper } from '../../boxes/keeper.ts';
import { runQueue } from '../../boxes/queue.ts';
import { runSupervisor } from '../../boxes/supervisor.ts';
import type { Invocation } from '../../settings/settings.ts';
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

type Action = (call: Invocation) => Promise<number>;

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

type Name = keyof typeof ACTIONS;

/** What a subcommand takes. */
export interface Signature {
  /** The words after its name. One in brackets is optional, and one with dots repeats. */
  words?: string[];
  flags?: string[];
  /** The command after `--`. */
  command?: 'required' | 'optional';
}

/** As the command line found it. */
interface Subcommand extends Signature {
  name: string;
  usage: string;
}

const BACKGROUND = new Map<string | undefined, Action>([
  ['_keep', runKeeper],
  ['_queue', runQueue],
  ['_run', runSupervisor],
]);

/** The others either print a plan or only read. */
const WITHOUT_DRY_RUN: Name[] = ['stop', 'exec', 'run', 'runs cancel', 'plans cancel', 'plans clean'];

function unknownCommand(words: string[]): Failure {
  const names = Object.keys(ACTIONS);
  const group = names.filter((known) => known.startsWith(`${words[0]} `));
  const typed = shown(words.slice(0, group.length > 0 ? 2 : 1).join(' '));
  const what = words.length === 0 ? '"box" needs a command.' : `"box ${typed}" is not a command.`;
  return new Failure(Exit.usage, what, `Choose from: ${(group.length > 0 ? group : names).join(', ')}.`);
}

function misuse(
  { words: places = [], flags: known = [], command }: Signature,
  { words, flags, rest }: Invocation,
): string | undefined {
  const flag = Object.keys(flags).find((given) => !known.includes(given));
  const missing = places.slice(words.length).find((place) => !place.startsWith('['));
  const extra = places.at(-1)?.includes('...') ? undefined : words[places.length];
  if (flag) return `does not take --${flag}`;
  if (missing) return `needs a ${missing}`;
  if (extra !== undefined) return `does not take "${shown(extra)}"${command ? '; a command goes after "--"' : ''}`;
  if (words.includes('')) return `was given an empty ${(places[words.indexOf('')] ?? places[0])?.replace(/\W/g, '')}`;
  if (rest.length > 0 && !command) return 'takes no command';
  return rest[0] === '' || (rest.length === 0 && command === 'required') ? 'needs a command after "--"' : undefined;
}

export async function runBox(subcommand: Subcommand | undefined, call: Invocation): Promise<number> {
  const background = subcommand || call.settings.dryRun ? undefined : BACKGROUND.get(call.words[0]);
  if (background) return background(call);
  if (!subcommand) throw unknownCommand(call.words);
  const name = subcommand.name as Name;
  const wrong = misuse(subcommand, call);
  const usage = `${name} ${subcommand.usage}`.trimEnd().replace('\n', ', or box ');
  if (wrong) throw new Failure(Exit.usage, `"box ${name}" ${wrong}.`, `Usage: agor-sandbox box ${usage}`);
  if (call.settings.dryRun && WITHOUT_DRY_RUN.includes(name)) {
    const fix = 'Nothing was done. Drop --dry-run, or unset AGOR_SANDBOX_DRY_RUN.';
    throw new Failure(Exit.usage, `"box ${name}" has no dry run.`, fix);
  }
  return ACTIONS[name](call);
}
