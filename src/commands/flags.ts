import { Exit, Failure } from '../base/failure.ts';
import { shown } from '../base/table.ts';
import { parseDuration } from '../base/time.ts';
import { isId } from '../boxes/store/ids.ts';
import type { Invocation } from '../settings/settings.ts';

const LONGEST_LABEL = 256;

export function textFlag({ flags }: Invocation, name: string): string | undefined {
  const value = flags[name];
  return typeof value === 'string' ? value : undefined;
}

function badValue(name: string, text: string, rule: string): Failure {
  return new Failure(Exit.usage, `--${name} must be ${rule}, but is "${shown(text)}".`, 'Correct it.');
}

export function numberFlag(call: Invocation, name: string, least: number, most?: number): number | undefined {
  const text = textFlag(call, name);
  if (text === undefined) return undefined;
  const value = /^\d{1,15}$/.test(text.trim()) ? Number(text) : Number.NaN;
  if (value >= least && value <= (most ?? value)) return value;
  throw badValue(name, text, `a whole number from ${least} ${most === undefined ? 'up' : `to ${most}`}`);
}

export function durationFlag(call: Invocation, name: string): number | undefined {
  const text = textFlag(call, name);
  if (text === undefined) return undefined;
  const ms = parseDuration(text);
  if (ms) return ms;
  throw badValue(name, text, 'a duration such as 90, 10m or 1h, above zero and at most 24d');
}

export function checkLabel(label: string): string {
  if (label.trim() === '' || [...label].length > LONGEST_LABEL) {
    throw new Failure(Exit.usage, `a label must have 1 to ${LONGEST_LABEL} characters.`, 'Choose another.');
  }
  if (isId('box', label))
    throw new Failure(Exit.usage, `the label ${label} would be taken for an id.`, 'Choose another.');
  return label;
}
