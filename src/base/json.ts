import * as z from 'zod/mini';
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** A field of someone else's JSON. Anything but text there counts as missing. */
export const someText = z.catch(z.optional(z.string().check(z.minLength(1))), undefined);

/** Deeper JSON than this is refused where it comes in: writing it out again would overflow the stack. */
export const DEEPEST_JSON = 200;

const [QUOTE, BACKSLASH, OPEN, CLOSE, OPEN_LIST, CLOSE_LIST] = Buffer.from('"\\{}[]');

/** Follows a JSON text chunk by chunk without parsing it, which for millions of brackets takes gigabytes. */
export function nestingTracker(): (chunk: Uint8Array) => 'open' | 'closed' | 'too deep' {
  let depth = 0;
  let inString = false;
  let escaped = false;
  return (chunk) => {
    let hasClosed = false;
    for (let index = 0; index < chunk.length; index++) {
      const byte = chunk[index];
      if (escaped) {
        escaped = false;
      } else if (inString) {
        escaped = byte === BACKSLASH;
        inString = byte !== QUOTE;
      } else if (byte === QUOTE) {
        inString = true;
      } else if (byte === OPEN || byte === OPEN_LIST) {
        if (++depth > DEEPEST_JSON) return 'too deep';
      } else if (byte === CLOSE || byte === CLOSE_LIST) {
        if (--depth === 0) hasClosed = true;
      }
    }
    return hasClosed ? 'closed' : 'open';
  };
}
