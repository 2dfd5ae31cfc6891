import { Exit, Failure } from './failure.ts';
import { readText } from './files.ts';
import { parseJson } from './json.ts';

const DAMAGE_FIX = 'Check that what it describes is gone, then delete it.';

export function isDamage(error: unknown): error is Failure {
  return error instanceof Failure && error.fix === DAMAGE_FIX;
}

/** Reads a JSON file of the state folder. Each carries a format version, so that a newer one is never misread. */
export function readRecord<T extends { version: number }>(
  path: string,
  newest: T['version'],
  isWhole: (record: Partial<T>) => boolean,
): T | undefined {
  const text = readText(path, Number.POSITIVE_INFINITY);
  if (text === undefined) return undefined;
  const record = parseJson(text) as Partial<T> | null | undefined;
  if (typeof record?.version === 'number' && record.version > newest) {
    throw new Failure(Exit.setup, `${path} was written by a newer agor-sandbox.`, 'Upgrade this one.');
  }
  if (!record || !(Number(record.version) >= 1) || !isWhole(record)) {
    throw new Failure(Exit.setup, `${path} is damaged.`, DAMAGE_FIX);
  }
  return record as T;
}
