import type { IncomingMessage } from 'node:http';
import { MIB } from '../../base/files.ts';
import { DEEPEST_JSON, nestingTracker, parseJson } from '../../base/json.ts';
import type { Share } from './budget.ts';
import { CallError } from './call-error.ts';

/** As large as Anthropic's own API takes. */
const LARGEST_REQUEST = 32 * MIB;
/** A message has about ten. Once it is parsed, a value takes far more room than the two or three bytes of its text. */
const MOST_VALUES = 200_000;
const BYTES_PER_VALUE = 64;

const [QUOTE, BACKSLASH, COMMA, OPEN, OPEN_LIST] = Buffer.from('"\\,{[');

/** Counts the values in each chunk of a JSON text, without parsing it. */
function valueCounter(): (chunk: Uint8Array) => number {
  let inString = false;
  let escaped = false;
  return (chunk) => {
    let values = 0;
    for (let index = 0; index < chunk.length; index++) {
      const byte = chunk[index];
      if (escaped) escaped = false;
      else if (byte === QUOTE) inString = !inString;
      else if (inString) escaped = byte === BACKSLASH;
      else if (byte === COMMA || byte === OPEN || byte === OPEN_LIST) values++;
    }
    return values;
  };
}

/** The JSON of a guest's request. It is refused at the first chunk that passes a limit. */
export async function readBody(incoming: IncomingMessage, share: Share): Promise<unknown> {
  const chunks: Buffer[] = [];
  const track = nestingTracker();
  const countValues = valueCounter();
  let size = 0;
  let values = 0;
  for await (const chunk of incoming.iterator({ destroyOnReturn: false })) {
    const added = countValues(chunk);
    size += chunk.length;
    values += added;
    if (size > LARGEST_REQUEST) throw new CallError(413, `the request is larger than ${LARGEST_REQUEST / MIB} MiB.`);
    if (values > MOST_VALUES) throw new CallError(413, `the request has more than ${MOST_VALUES} JSON values.`);
    if (track(chunk) === 'too deep') {
      throw new CallError(400, `the request is nested deeper than ${DEEPEST_JSON} levels.`);
    }
    share.take(chunk.length + added * BYTES_PER_VALUE);
    chunks.push(chunk);
  }
  return parseJson(Buffer.concat(chunks).toString());
}
