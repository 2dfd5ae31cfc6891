import { negatedFlags, optionList } from '../settings/table.ts';
import type { Command } from './command.ts';
import { COMMANDS } from './commands.ts';

function table(rows: string[][]): string {
  const width = Math.max(...rows.map(([left = '']) => left.length));
  return rows.map(([left = '', right]) => `  ${left.padEnd(width)}  ${right}`).join('\n');
}

function flagRow(flag: string, { value, help }: { value?: string; help: string }): string[] {
  return [`--${negatedFlags().includes(`no-${flag}`) ? 'no-' : ''}${flag} ${value ?? ''}`.trimEnd(), help];
}

export function generalHelp(): string {
  return `Usage: agor-sandbox [options] [SESSION_ID] < payload.json
       agor-sandbox COMMAND [options]

Runs one Agor task in a sandbox, and always removes the sandbox. Set it as Agor's
execution.executor_command_template; "agor-sandbox init" prints the lines.

Commands (each has its own --help):
${table(Object.entries(COMMANDS).map(([name, { summary }]) => [name, summary]))}

Options (also keys of the settings file; docs/settings.md lists their variables):
${table([...optionList().map(([, flag, option]) => flagRow(flag, option)), ['--help', 'print this'], ['--version', 'print the version']])}

Exit codes: the executor's own, or 2 usage or settings, 3 something to install or set up,
4 bad payload or workspace, 5 refused for safety, 6 the sandbox did not come up, 128+N signal N.`;
}

export function commandHelp(name: string, { usage, summary, flags = {}, details }: Command): string {
  const rows = Object.entries(flags).map(([flag, about]) => flagRow(flag, about));
  const parts = [
    `Usage: agor-sandbox ${name} ${usage}`.trimEnd(),
    `${summary[0]?.toUpperCase()}${summary.slice(1)}.`,
    details,
  ];
  const general = 'It also takes --json and the settings that "agor-sandbox --help" lists.';
  return [...parts, rows.length > 0 && table(rows), general].filter(Boolean).join('\n\n');
}
