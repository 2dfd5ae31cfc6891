import { Exit, Failure } from '../../base/failure.ts';
import { shown } from '../../base/table.ts';
import type { Invocation } from '../../settings/settings.ts';
import { runKeeper } from './background/keeper.ts';
import { runQueue } from './background/queue.ts';
import { runSupervisor } from './background/supervisor.ts';
import type { Call } from './call.ts';
import * as boxes from './commands/boxes.ts';
import { create } from './commands/create.ts';
import { exec } from './commands/exec.ts';
import { fanout } from './commands/fanout.ts';
import { output } from './commands/output.ts';
import * as plans from './commands/plans.ts';
import * as runs from './commands/runs.ts';

type Action = (call: Call) => Promise<number>;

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
  'plans cancel': plans.cancel,
} satisfies Record<string, Action>;

type Name = keyof typeof ACTIONS;
type Usages = Record<Name, string>;

const BACKGROUND = new Map<string | undefined, Action>([
  ['_keep', runKeeper],
  ['_queue', runQueue],
  ['_run', runSupervisor],
]);

/** The others either print a plan or only read. */
const WITHOUT_DRY_RUN: Name[] = ['stop', 'exec', 'run', 'runs cancel', 'plans cancel'];

function nameIn(words: string[]): Name {
  const names = Object.keys(ACTIONS) as Name[];
  const name = names.find((known) => known.split(' ').every((part, index) => part === words[index]));
  if (name) return name;
  const group = names.filter((known) => known.startsWith(`${words[0]} `));
  const typed = shown(words.slice(0, group.length > 0 ? 2 : 1).join(' '));
  const what = words.length === 0 ? '"box" needs a command.' : `"box ${typed}" is not a command.`;
  throw new Failure(Exit.usage, what, `Choose from: ${(group.length > 0 ? group : names).join(', ')}.`);
}

/** What is wrong with a call, going by the usage line that the help prints. */
function misuse(usage: string, { words, flags, rest }: Invocation): string | undefined {
  const places = usage.split(/\[?--/)[0]?.match(/\S+/g) ?? [];
  const flag = Object.keys(flags).find((given) => !new RegExp(`--${given}[ \\]]`).test(usage));
  const missing = places.slice(words.length).find((place) => !place.startsWith('['));
  const extra = words[places.length];
  const takesCommand = usage.includes('-- CMD');
  if (flag) return `does not take --${flag}`;
  if (missing) return `needs a ${missing}`;
  if (extra !== undefined) return `does not take "${shown(extra)}"${takesCommand ? '; a command goes after "--"' : ''}`;
  if (words.includes('')) return `was given an empty ${places[words.indexOf('')]?.replace(/\W/g, '')}`;
  if (rest.length > 0 && !takesCommand) return 'takes no command';
  return rest[0] === '' || (rest.length === 0 && usage.endsWith('CMD...')) ? 'needs a command after "--"' : undefined;
}

async function run(usages: Usages, invocation: Invocation, services: Call['services']): Promise<number> {
  const background = BACKGROUND.get(invocation.words[0]);
  if (background && !invocation.settings.dryRun) return background({ ...invocation, services });
  const name = nameIn(invocation.words);
  const call = { ...invocation, words: invocation.words.slice(name.split(' ').length), services };
  const wrong = misuse(usages[name], call);
  const usage = `${name} ${usages[name]}`.trimEnd().replace('\n', ', or box ');
  if (wrong) throw new Failure(Exit.usage, `"box ${name}" ${wrong}.`, `Usage: agor-sandbox box ${usage}`);
  if (call.settings.dryRun && WITHOUT_DRY_RUN.includes(name)) {
    const fix = 'Nothing was done. Drop --dry-run, or unset AGOR_SANDBOX_DRY_RUN.';
    throw new Failure(Exit.usage, `"box ${name}" has no dry run.`, fix);
  }
  return ACTIONS[name](call);
}

export function boxCommand(usages: Usages) {
  return { run: (invocation: Invocation, services: Call['services']) => run(usages, invocation, services) };
}
