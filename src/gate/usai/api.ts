import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http';
import * as z from '../../base/zod.ts';
import type { Drop } from './chat.ts';
import { CallError, type Completion, type Listener } from './completion.ts';

/** One call of a tool, with the way to USAi and the way back. */
export interface Exchange {
  body: unknown;
  headers: IncomingHttpHeaders;
  drop: Drop;
  complete(model: string, fields: object, listener?: Partial<Listener>): Promise<Completion>;
  /** Whether an event has been sent, after which no status can be. */
  hasBegun(): boolean;
  event(type: string, fields: object): void;
  json(status: number, body: object, headers?: OutgoingHttpHeaders): void;
}

/** A vendor's API. */
export interface Api {
  routes: Record<string, (exchange: Exchange) => Promise<void>>;
  fail(exchange: Exchange, error: CallError): void;
}

export function readRequest<T>(schema: z.ZodMiniType<T>, body: unknown): T {
  const { data, error } = schema.safeParse(body);
  if (data !== undefined) return data;
  throw new CallError(400, `the request cannot be read at "${error?.issues[0]?.path.join('.')}".`);
}

/** An object of any type. Only the fields that are known are kept, and none is required. */
export const anyObject = z.catch(z.optional(z.record(z.string(), z.unknown())), undefined);
