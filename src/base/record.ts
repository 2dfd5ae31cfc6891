import { Exit, Failure } from './failure.ts';
import { readText } from './files.ts';

/** Reads a JSON file of the state folder. Each carries a format version, so that a newer one is never misread. */
export function readRecord<T extends { version: number }>(
  path: string,
  version: T['version'],
  isWhole: (record: Partial<T>) => boolean,
): T | undefined {
  const text = readText(path);
  if (text === undefined) return undefined;
  let record: Partial<T> | null = null;
  try {
    record = JSON.parse(text);
  } catch {
    // Reported below, like any other damage.
  }
  if (typeof record?.version === 'number' && record.version > version) {
    throw new Failure(Exit.setup, `${path} was written by a newer agor-sandbox.`, 'Upgrade this one.');
  }
  if (record?.version !== version || !isWhole(record)) {
    throw new Failure(Exit.setup, `${path} is damaged.`, 'Check that what it describes is gone, then delete it.');
  }
  return record as T;
}
