import { negatedFlags, optionList } from '../settings/table.ts';
import { type Command, type Flag, flagsIn, subcommandIn } from './command.ts';
import { COMMANDS } from './commands.ts';
import { HELP_TOPICS, topicOf } from './help-topics.ts';

function table(rows: string[][]): string {
  const width = Math.max(...rows.map(([left = '']) => left.length));
  return rows.map(([left = '', right]) => `  ${left.padEnd(width)}  ${right}`).join('\n');
}

function flagRow(flag: string, { value, short, help }: Flag): string[] {
  const long = `--${negatedFlags().includes(`no-${flag}`) ? 'no-' : ''}${flag} ${value ?? ''}`.trimEnd();
  return [short ? `${long}, -${short}` : long, help];
}

/** The commands that are needed seldom share one line, so that the help fits a screen. */
const SELDOM = ['gc', 'cleanup', 'serve', 'policy', 'completion'];

export function generalHelp(): string {
  const usual = Object.entries(COMMANDS).filter(([name]) => !SELDOM.includes(name));
  return `Usage: agor-sandbox COMMAND [options]
       agor-sandbox [options] [SESSION_ID] < payload.json

Runs each of Agor's tasks in a sandbox, and always removes it. Start with "agor-sandbox init".

${table(usual.map(([name, { summary }]) => [name, summary]))}
  Also: ${SELDOM.join(', ')}

"agor-sandbox help COMMAND" explains a command, and "agor-sandbox help TOPIC" lists settings.
Topics: ${HELP_TOPICS.join(', ')}`;
}

const EXIT_CODES = `Exit codes: the executor's own, or 2 usage or settings, 3 something to install or set up,
4 bad payload or workspace, 5 refused for safety, 6 the sandbox did not come up, 128+N signal N.`;

export function topicHelp(topic: string): string {
  const rows = optionList().flatMap(([key, flag, option]) => (topicOf(key) === topic ? [flagRow(flag, option)] : []));
  const heading = 'Each is also a key of the settings file. docs/reference/settings.md lists their variables.';
  if (topic !== 'general') return `${heading}\n\n${table(rows)}`;
  return `${heading}\n\n${table([...rows, ['--help', 'list the commands'], ['--version', 'print the version']])}\n\n${EXIT_CODES}`;
}

const ENV_ROW = ['--env NAME[=VALUE], -e', 'set a variable for this command, or pass on your own (repeats)'];

/** The help of a command, or of the subcommand that `words` name. */
export function commandHelp(name: string, command: Command, words: string[]): string {
  const sub = subcommandIn(command, words.slice(words.indexOf(name) + 1));
  const topic = sub?.topic ?? command;
  const { usage, summary, examples = [] } = topic;
  const subcommands = Object.entries(sub ? {} : (command.subcommands ?? {}));
  const flags = sub ? flagsIn(sub.topic, command) : Object.entries(command.flags ?? {});
  const rows = [...flags.map(([flag, about]) => flagRow(flag, about)), ...(topic.takesEnv ? [ENV_ROW] : [])];
  const listed = subcommands.map(([each, { alias, summary }]) => [alias ? `${each}, ${alias}` : each, summary]);
  const parts = [
    `Usage: agor-sandbox ${name} ${sub ? `${sub.name} ` : ''}${usage}`
      .trimEnd()
      .replace('\n', `\n       agor-sandbox ${name} `),
    `${summary[0]?.toUpperCase()}${summary.slice(1)}.`,
    listed.length > 0 && `Commands (each has its own --help):\n${table(listed)}`,
    command.details,
    rows.length > 0 && table(rows),
    examples.length > 0 && `Examples:\n${examples.map((line) => `  agor-sandbox ${line}`).join('\n')}`,
    'It also takes --json, and the settings of "agor-sandbox help TOPIC".',
  ];
  return parts.filter(Boolean).join('\n\n');
}
