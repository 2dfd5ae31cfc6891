import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http';
import * as z from 'zod/mini';
import { isMapping } from '../../base/json.ts';
import type { Completion, Listener } from './answer.ts';
import { CallError } from './call-error.ts';
import type { ChatRequest, Drop } from './chat.ts';

/** One call of a tool, with the way to USAi and the way back. */
export interface Exchange {
  body: unknown;
  query: URLSearchParams;
  headers: IncomingHttpHeaders;
  drop: Drop;
  /** Tells the user, in their conversation. */
  advise(advice: string): void;
  complete(request: ChatRequest, listener?: Listener): Promise<Completion>;
  /** Whether an event has been sent, after which no status can be. */
  hasBegun(): boolean;
  event(type: string, fields: object): void;
  json(status: number, body: object, headers?: OutgoingHttpHeaders): void;
}

export interface Route {
  method: string;
  /** The end of the path, since a user can save an address with any start. */
  path: string;
  answer(exchange: Exchange): Promise<void> | void;
}

/** A vendor's API. */
export interface Api {
  routes: Route[];
  fail(exchange: Exchange, error: CallError): void;
}

/** Fields for the vendor's accounts and caches, which do not bear on the answer. */
const BOOKKEEPING =
  /metadata$|^prompt_cache|^(store|include|service_tier|stream_options|diagnostics|context_management)$/;

/** Each field that `schema` does not know is told to `drop`. */
export function readRequest<T extends object>(schema: z.ZodMiniType<T>, { body, drop }: Exchange): T {
  const { data, error } = schema.safeParse(body);
  if (data === undefined)
    throw new CallError(400, `the request cannot be read at "${error?.issues[0]?.path.join('.')}".`);
  for (const field of Object.keys(body ?? {})) {
    if (!(field in data) && !BOOKKEEPING.test(field)) drop(`the field ${JSON.stringify(field)}`);
  }
  return data;
}

/** A list that fails at its first bad item. zod's own keeps a report of a kilobyte on each of them. */
export function listOf<T>(item: z.ZodMiniType<T>): z.ZodMiniType<T[]> {
  return z.pipe(
    z.custom<unknown[]>(Array.isArray),
    z.transform((given, { issues }) => {
      const items: T[] = [];
      for (const input of given) {
        const result = item.safeParse(input);
        if (!result.success) {
          issues.push({ code: 'custom', input, path: [items.length, ...(result.error.issues[0]?.path ?? [])] });
          break;
        }
        items.push(result.data);
      }
      return items;
    }),
  );
}

/** Content as a list of parts. Text is one part of `type`, and so is any other value, as its JSON. */
export function contentOf<T>(part: z.ZodMiniType<T>, type: string): z.ZodMiniType<T[]> {
  const asList = (content: unknown): unknown => {
    if (content === undefined || content === null) return [];
    if (Array.isArray(content)) return content;
    return [{ type, text: typeof content === 'string' ? content : JSON.stringify(content) }];
  };
  return z.pipe(z.transform(asList), listOf(part));
}

/** An object of any type. Anything else counts as missing. */
export const anyObject = z.catch(z.optional(z.custom<Record<string, unknown>>(isMapping)), undefined);

/** A model's id. It is repeated in events and in advice, so it has to be short and plain. */
export const modelSchema = z.string().check(z.regex(/^[\w.:/@[\]-]{1,200}$/));
