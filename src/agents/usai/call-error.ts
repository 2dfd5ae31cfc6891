import { isMapping } from '../../base/json.ts';
import { maskText } from '../../gate/opened/mask.ts';

const CONTEXT_FULL =
  /context.?(length|window)|(prompt|input) is too long|too many (input )?tokens|input token count.*exceeds/i;

/** Why a call failed, in the terms that a tool acts on. */
export class CallError extends Error {
  readonly status: number;
  readonly retryAfter?: string;

  constructor(status: number, message: string, retryAfter?: string) {
    super(message);
    this.status = status;
    this.retryAfter = retryAfter;
  }

  get isContextFull(): boolean {
    return this.status === 413 || (this.status !== 429 && CONTEXT_FULL.test(this.message));
  }
}

const LONGEST_REASON = 1000;
const STATUS_BY_WORDS: [RegExp, number][] = [
  [/\b429\b|rate.?limit|too many requests|throttl|resource.exhausted/i, 429],
  [/\b401\b|unauthori[sz]ed|authenticat|(invalid|expired|incorrect).(api.)?key/i, 401],
  [/\b403\b|forbidden|permission.(denied|error)/i, 403],
  [/overloaded|unavailable/i, 503],
  [/invalid.request|bad.?request/i, 400],
];

function causesOf({ error, detail, message }: Record<string, unknown>): unknown[] {
  return [error, detail, message].filter(Boolean);
}

function wordsOf(error: unknown): string {
  if (typeof error === 'string') return error;
  if (!isMapping(error) || causesOf(error).length === 0) return JSON.stringify(error);
  const words = causesOf(error).map(wordsOf).join(': ');
  const kind = error.code ?? error.type;
  return typeof kind === 'string' && kind !== 'error' ? `${words} (${kind})` : words;
}

function statusNamedIn(error: unknown): number | undefined {
  if (!isMapping(error)) return undefined;
  const named = [error.status_code, error.status, error.code].map(Number);
  return named.find((status) => status >= 400 && status < 600) ?? causesOf(error).map(statusNamedIn).find(Boolean);
}

function statusOf(error: unknown): number | undefined {
  const words = wordsOf(error);
  return statusNamedIn(error) ?? STATUS_BY_WORDS.find(([pattern]) => pattern.test(words))?.[1];
}

/** Whether something that came in an answer of status 200 is an error all the same. */
export function isError(message: Record<string, unknown>): boolean {
  if (message.error || message.detail) return true;
  return !message.choices && Boolean(message.message) && statusOf(message) !== undefined;
}

/** An error of USAi's, in any shape. One that came with no HTTP status gets the status that it names or describes. */
export function errorFromUsai(error: unknown, key: string, status = statusOf(error), retryAfter?: string): CallError {
  const reason = maskText(wordsOf(error), [key]).slice(0, LONGEST_REASON);
  if (status === undefined) return new CallError(502, `USAi failed: ${reason}`);
  return new CallError(status, `USAi answered ${status}: ${reason}`, retryAfter);
}
