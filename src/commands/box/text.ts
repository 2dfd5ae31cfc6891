import type { Failure } from '../../base/failure.ts';
import { print, printJson, warn } from '../../base/output.ts';
import type { Settings } from '../../settings/settings.ts';

/** A wider cell pushes only its own row out of line. */
const WIDEST_COLUMN = 40;
const MOST_NAMED = 10;

/** Users' text on one line, with nothing in it that a terminal would obey. */
export function shown(text: string): string {
  const escaped = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return text.replaceAll('\n', '\\n').replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, escaped);
}

export function table(rows: (string | number | null | undefined)[][]): string {
  const cells = rows.map((row) => row.map((cell) => shown(String(cell ?? '-'))));
  const widths = (cells[0] ?? []).map((_, column) =>
    cells.reduce(
      (most, { [column]: cell = '' }) => (cell.length > WIDEST_COLUMN ? most : Math.max(most, cell.length)),
      0,
    ),
  );
  const line = (row: string[]) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('  ');
  return cells.map((row) => line(row).trimEnd()).join('\n');
}

/** One line for each field that has a value. */
export function fieldLines(fields: object): string {
  const rows = Object.entries(fields).map(([name, value]) => [name, Array.isArray(value) ? value.join(' ') : value]);
  return table(rows.filter(([, value]) => value !== null && value !== ''));
}

export function someOf(names: string[]): string {
  const more = names.length > MOST_NAMED ? `, and ${names.length - MOST_NAMED} more` : '';
  return names.slice(0, MOST_NAMED).map(shown).join(', ') + more || 'none';
}

export function answer({ json }: Settings, value: object, text: string): void {
  if (json) printJson(value);
  else print(text);
}

/** Reports what kept a listing from being complete, and gives the exit code for it. */
export function reportTrouble(troubles: Failure[]): number {
  for (const { message } of troubles) warn(message);
  return troubles[0]?.exitCode ?? 0;
}
