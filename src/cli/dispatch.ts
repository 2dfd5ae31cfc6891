import { isatty } from 'node:tty';
import { BACKENDS } from '../backends/backends.ts';
import { Exit, Failure } from '../base/failure.ts';
import { nearest } from '../base/nearest.ts';
import { print, writeAll } from '../base/output.ts';
import { packageVersion } from '../base/package.ts';
import { isDirectory } from '../base/paths.ts';
import { quoteWords } from '../base/shell.ts';
import { shown } from '../base/table.ts';
import { finishAbandoned } from '../sandbox/abandoned.ts';
import { loadSettings } from '../settings/load.ts';
import { type Args, firstWord, isOn, looseWords, parseArgs, refuseAsCommand } from './args.ts';
import { type Command, subcommandIn } from './command.ts';
import { COMMANDS } from './commands.ts';
import { commandHelp, generalHelp, topicHelp } from './help.ts';
import { HELP_TOPICS } from './help-topics.ts';

async function runCommand(name: string, command: Command, args: Args): Promise<number> {
  const words = args.words.slice(1);
  if (words.length > (command.mostWords ?? 0)) {
    throw new Failure(Exit.usage, `"${name}" does not take "${words.at(-1)}".`, `See "agor-sandbox ${name} --help".`);
  }
  const { settings, settingsArgv } = await loadSettings(args.given, process.env, BACKENDS);
  if (isOn(args, 'dry-run') && !command.previews)
    throw new Failure(Exit.usage, `"${name}" has no dry run.`, 'Drop --dry-run.');
  const flags = Object.entries(command.flags ?? {}).flatMap(([flag, { value }]) =>
    args.given.has(flag) ? [[flag, value === undefined ? isOn(args, flag) : args.given.get(flag)?.at(-1)]] : [],
  );
  const loadWith = (argv: string[], env: NodeJS.ProcessEnv) => loadSettings(parseArgs(argv).given, env, BACKENDS);
  // gc does the same, and reports it. A press of Tab must not wait for it.
  if (!settings.dryRun && name !== 'gc' && name !== 'completion') await finishAbandoned(settings.stateDir);
  const { run } = await command.load();
  return run({ settings, flags: Object.fromEntries(flags), words, rest: args.rest, settingsArgv, loadWith });
}

function commandIn(argv: string[], names: string[]): string | undefined {
  const word = firstWord(argv);
  return names.find((name) => name === word);
}

/** A SESSION_ID is a UUID or the literal {session_id}, so a word close to a command's name is a slip. */
function refuseMistyped(word: string | undefined, names: string[]): void {
  const guess = word && nearest(word, names, word.length > 4 ? 2 : 1);
  if (guess) throw new Failure(Exit.usage, `unknown command "${word}".`, `Did you mean "agor-sandbox ${guess}"?`);
}

/** For `help WORD`, where that is no command. */
function helpOn(word: string | undefined): string {
  if (word === undefined) return generalHelp();
  if (HELP_TOPICS.includes(word)) return topicHelp(word);
  throw new Failure(Exit.usage, `there is no help on "${shown(word)}".`, `The topics are: ${HELP_TOPICS.join(', ')}.`);
}

/** Without "--", the flags of the command that was meant would be taken for ours, `--help` and `--version` too. */
function refuseBareCommand(argv: string[], command: Command): void {
  const [name = '', ...words] = looseWords(argv, command);
  const found = subcommandIn(command, words) ?? { name: '', topic: command, words };
  const { command: takesCommand, words: [place] = [] } = found.topic;
  if (argv.includes('--') || !takesCommand) return;
  const [first = ''] = found.words;
  const isPlace = place === 'BOX' || isDirectory(first) || first.includes('/');
  const stray = found.words[isPlace ? 1 : 0];
  if (!stray) return;
  const at = argv.indexOf(stray, argv.indexOf(first) + Number(isPlace));
  const what = `"${`${name} ${found.name}`.trim()}" does not take "${shown(stray)}"; a command goes after "--".`;
  const line = [...argv.slice(0, at), '--', ...argv.slice(at)].map((word) => word.replace(/=.*/s, '=…'));
  throw new Failure(Exit.usage, what, `Write: agor-sandbox ${shown(quoteWords(line))}`);
}

/** Undefined if the arguments turn out to be the launcher's. */
export async function dispatch(argv: string[]): Promise<number | undefined> {
  const names = Object.keys(COMMANDS);
  const name = commandIn(argv, names);
  const command = name === undefined ? undefined : COMMANDS[name];
  if (command) refuseBareCommand(argv, command);
  const beforeRest = argv.slice(0, argv.includes('--') ? argv.indexOf('--') : undefined);
  if (argv[0] === 'help' || beforeRest.some((arg) => arg === '--help' || arg === '-h')) {
    const asked = argv[0] === 'help' ? firstWord(argv.slice(1)) : undefined;
    const topic = name ?? names.find((each) => each === asked);
    const about = topic === undefined ? undefined : COMMANDS[topic];
    print(topic && about ? commandHelp(topic, about, looseWords(argv, about)) : helpOn(asked));
    return 0;
  }
  if (argv[0] === 'version' || beforeRest.some((arg) => ['--version', '-v', '-V'].includes(arg))) {
    print(packageVersion());
    return 0;
  }
  if (name && command) return runCommand(name, command, parseArgs(argv, command));
  refuseMistyped(firstWord(argv), names);
  if (!isatty(0)) return undefined;
  parseArgs(argv);
  refuseAsCommand(argv);
  writeAll(2, `${generalHelp()}\n`);
  return Exit.usage;
}
