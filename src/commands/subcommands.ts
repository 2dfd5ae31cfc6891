import { Exit, Failure } from '../base/failure.ts';
import { shown } from '../base/table.ts';
import type { Invocation } from '../settings/settings.ts';

export type Action = (call: Invocation) => Promise<number>;

/** What a subcommand takes. */
export interface Signature {
  /** The words after its name. One in brackets is optional, and one with dots repeats. */
  words?: string[];
  flags?: string[];
  /** The command after `--`. */
  command?: 'required' | 'optional';
}

/** As the command line found it. */
export interface Subcommand extends Signature {
  name: string;
  usage: string;
}

/** A command that has subcommands, such as `box`. */
interface Group {
  name: string;
  actions: Record<string, Action>;
  /** The others either print a plan or only read. */
  withoutDryRun: string[];
}

function unknownCommand({ name, actions }: Group, words: string[]): Failure {
  const names = Object.keys(actions);
  const near = names.filter((known) => known.startsWith(`${words[0]} `));
  const typed = shown(words.slice(0, near.length > 0 ? 2 : 1).join(' '));
  const what = words.length === 0 ? `"${name}" needs a command.` : `"${name} ${typed}" is not a command.`;
  return new Failure(Exit.usage, what, `Choose from: ${(near.length > 0 ? near : names).join(', ')}.`);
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

export function runSubcommand(group: Group, subcommand: Subcommand | undefined, call: Invocation): Promise<number> {
  const action = subcommand && group.actions[subcommand.name];
  if (!action) throw unknownCommand(group, call.words);
  const name = `${group.name} ${subcommand.name}`;
  const wrong = misuse(subcommand, call);
  const usage = `${name} ${subcommand.usage}`.trimEnd().replace('\n', `, or ${group.name} `);
  if (wrong) throw new Failure(Exit.usage, `"${name}" ${wrong}.`, `Usage: agor-sandbox ${usage}`);
  if (call.settings.dryRun && group.withoutDryRun.includes(subcommand.name)) {
    const fix = 'Nothing was done. Drop --dry-run, or unset AGOR_SANDBOX_DRY_RUN.';
    throw new Failure(Exit.usage, `"${name}" has no dry run.`, fix);
  }
  return action(call);
}
