import * as z from 'zod/mini';
import { Exit, Failure } from './failure.ts';
import { readText } from './files.ts';
import { parseJson } from './json.ts';

const DAMAGE_FIX = 'Check that what it describes is gone, then delete it.';
const versioned = z.object({ version: z.number() });

export function isDamage(error: unknown): error is Failure {
  return error instanceof Failure && error.fix === DAMAGE_FIX;
}

interface Expected<T> {
  newest?: number;
  /** Whether it is the record that its file is named for. */
  isRight?(record: T): boolean;
}

/** Reads a JSON file of the state directory. Each carries a format version, so that a newer one is never misread. */
export function readRecord<T>(
  path: string,
  schema: z.ZodMiniType<T>,
  { newest = 1, isRight }: Expected<T> = {},
): T | undefined {
  const text = readText(path, Number.POSITIVE_INFINITY);
  if (text === undefined) return undefined;
  const record = parseJson(text);
  if ((versioned.safeParse(record).data?.version ?? 0) > newest) {
    throw new Failure(Exit.setup, `${path} was written by a newer agor-sandbox.`, 'Upgrade this one.');
  }
  // Zod's copy would lack the fields that a later release added.
  if (schema.safeParse(record).success && isRight?.(record as T) !== false) return record as T;
  throw new Failure(Exit.setup, `${path} is damaged.`, DAMAGE_FIX);
}

/** For a file that we can do without: one that is missing or of another shape gives undefined. */
export function tryReadJson<T>(path: string, schema: z.ZodMiniType<T>): T | undefined {
  return schema.safeParse(parseJson(readText(path) ?? '')).data;
}

export const optionalText = z.optional(z.string());
export const textList = z.array(z.string());
export const textMap = z.record(z.string(), z.string());
export const processSchema = z.object({ pid: z.number(), started: z.string() });
