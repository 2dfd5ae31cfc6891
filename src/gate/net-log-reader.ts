import * as z from 'zod/mini';
import { readText } from '../base/files.ts';
import { parseJson } from '../base/json.ts';
import { netLogFile, OTHER_WAYS } from './net-log.ts';

const lineSchema = z.object({
  id: z.string(),
  time: z.string(),
  host: z.string(),
  port: z.number(),
  verdict: z.enum(['allowed', 'denied']),
  rule: z.nullable(z.string()),
  /** The rule that a denial asks for, where that is not its host and port. */
  needs: z.optional(z.string()),
  sent: z.number(),
  received: z.number(),
  count: z.number(),
});

export type Line = z.infer<typeof lineSchema>;
export type Connection = Omit<Line, 'id'>;

export function readNetLog(logFile: string): Connection[] {
  const text = readText(netLogFile(logFile), Number.POSITIVE_INFINITY) ?? '';
  const lines = text.split('\n').flatMap((line) => lineSchema.safeParse(parseJson(line)).data ?? []);
  return [...new Map(lines.map(({ id, ...connection }) => [id, connection])).values()];
}

/** Whether the sandbox could also get out without the gate. */
export function hasOtherWays(logFile: string): boolean {
  return readText(netLogFile(logFile), Number.POSITIVE_INFINITY)?.startsWith(OTHER_WAYS) ?? false;
}
