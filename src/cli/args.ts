import minimist from 'minimist';
import { Exit, Failure } from '../base/failure.ts';
import { closeTo } from '../base/nearest.ts';
import { onOff } from '../settings/option.ts';
import { negatedFlags, optionList } from '../settings/table.ts';
import type { Command } from './command.ts';

export interface Args {
  /** Each flag that was given, with all its values. A switch's value is "true" or "false". */
  given: Map<string, string[]>;
  words: string[];
  rest: string[];
}

/** Whether each known flag takes a value. */
function knownFlags(command: Command | undefined): Map<string, boolean> {
  const settings = optionList().map(([, flag, option]) => [flag, option] as const);
  const all = [...settings, ...Object.entries(command?.flags ?? {})];
  return new Map([
    ...all.map(([flag, { value }]) => [flag, value !== undefined] as const),
    ['help', false],
    ['version', false],
  ]);
}

/** The first word that is neither a setting nor a setting's value. */
export function firstWord(argv: string[]): string | undefined {
  const known = knownFlags(undefined);
  return argv.find(
    (arg, index) => arg === '--' || (!arg.startsWith('-') && !known.get(argv[index - 1]?.slice(2) ?? '')),
  );
}

/** For a call with no payload: a word of letters alone is no SESSION_ID, and was meant as a command. */
export function refuseAsCommand(argv: string[]): void {
  const word = firstWord(argv) ?? '';
  if (/^\p{L}[\p{L}-]*$/u.test(word))
    throw new Failure(Exit.usage, `unknown command "${word}".`, '"agor-sandbox --help" lists the commands.');
}

const SHORT_FLAGS = { h: 'help', v: 'version', V: 'version', f: 'follow', e: 'env' };

/** Spells out a word of short flags, such as `-it` or `-wsrc`. One with an unknown letter is left as it is. */
function spellOut(arg: string, command: Command | undefined, known: Map<string, boolean>): string[] {
  const own = Object.entries(command?.flags ?? {}).map(([flag, { short }]) => [short, flag] as const);
  const names = new Map([...Object.entries(SHORT_FLAGS), ...own]);
  const flags: string[] = [];
  for (let rest = /^-[^-]/.test(arg) ? arg.slice(1) : ''; rest !== ''; ) {
    const name = names.get(rest[0]);
    if (name === undefined || !known.has(name)) return [arg];
    rest = rest.slice(1);
    if (known.get(name) && rest !== '') return [...flags, `--${name}=${rest.replace(/^=/, '')}`];
    flags.push(`--${name}`);
  }
  return flags.length > 0 ? flags : [arg];
}

/** The words before `--` that are neither flags nor their values. It refuses nothing. */
export function looseWords(argv: string[], command: Command): string[] {
  const known = knownFlags(command);
  const before = argv.slice(0, argv.includes('--') ? argv.indexOf('--') : undefined);
  const takesValue = (arg = '') =>
    arg.startsWith('-') && known.get(spellOut(arg, command, known).at(-1)?.slice(2) ?? '');
  return before.filter((arg, index) => !/^-./.test(arg) && !takesValue(before[index - 1]));
}

/**
 * Rewrites a flag as `--name=value`, so that minimist has nothing to guess. Left alone, it accepts any flag, reads
 * `--ssh-agent=no` as true, and takes a `true` that follows a switch for its value.
 */
function normalise(arg: string, known: Map<string, boolean>, next: () => string | undefined): string {
  const [, spelled = '', inline] = /^([^=]*)(?:=(.*))?$/s.exec(arg) ?? [];
  const name = spelled.replace(/^--/, '');
  if (inline === undefined && name.startsWith('no-') && known.get(name.slice(3)) === false)
    return `--${name.slice(3)}=false`;
  if (!known.has(name)) {
    const guess = closeTo(name.replace(/^-+/, ''), [...known.keys(), ...negatedFlags()]);
    throw new Failure(
      Exit.usage,
      `unknown flag ${spelled}.`,
      `${guess ? `Did you mean --${guess}? ` : ''}See "agor-sandbox --help".`,
    );
  }
  if (!known.get(name)) {
    const state = onOff().safeParse(inline ?? 'true');
    if (state.success) return `--${name}=${state.data}`;
    throw new Failure(Exit.usage, `--${name} takes no value.`, `Write --${name} or --no-${name}.`);
  }
  const value = inline ?? next();
  if (!value || (inline === undefined && value.startsWith('--'))) {
    throw new Failure(Exit.usage, `--${name} needs a value.`, 'See "agor-sandbox --help".');
  }
  return `--${name}=${value}`;
}

export function parseArgs(argv: string[], command?: Command): Args {
  const known = knownFlags(command);
  const waiting = [...argv];
  const normal: string[] = [];
  for (let arg = waiting.shift(); arg !== undefined; arg = waiting.shift()) {
    if (arg === '--') normal.push(arg, ...waiting.splice(0));
    else if (!/^-./.test(arg)) normal.push(arg);
    else normal.push(...spellOut(arg, command, known).map((flag) => normalise(flag, known, () => waiting.shift())));
  }
  const { _: words, '--': rest = [], ...flags } = minimist(normal, { string: ['_', ...known.keys()], '--': true });
  return { given: new Map(Object.entries(flags).map(([flag, values]) => [flag, [values].flat()])), words, rest };
}

export function isOn({ given }: Args, flag: string): boolean {
  return given.get(flag)?.at(-1) === 'true';
}
