import type { Failure } from '../../base/failure.ts';
import { print, printJson, warn } from '../../base/output.ts';
import { table } from '../../base/table.ts';
import type { Settings } from '../../settings/settings.ts';

/** One line for each field that has a value. */
export function fieldLines(fields: object): string {
  const rows = Object.entries(fields).map(([name, value]) => [name, Array.isArray(value) ? value.join(' ') : value]);
  return table(rows.filter(([, value]) => value !== null && value !== ''));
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
