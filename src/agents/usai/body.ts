import { isUtf8 } from 'node:buffer';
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

function checkSize(size: number): void {
  if (size > LARGEST_REQUEST) throw new CallError(413, `the request is larger than ${LARGEST_REQUEST / MIB} MiB.`);
}

/** A request is refused at the first chunk that passes a limit. */
async function readText(incoming: IncomingMessage, share: Share): Promise<string> {
  // Room is taken ahead where the length is known, or calls that come together would all run out of it half way.
  const declared = Number(incoming.headers['content-length'] ?? 0);
  checkSize(declared);
  share.take(declared);
  const chunks: Buffer[] = [];
  const track = nestingTracker();
  const countValues = valueCounter();
  let size = 0;
  let values = 0;
  for await (const chunk of incoming.iterator({ destroyOnReturn: false })) {
    const added = countValues(chunk);
    size += chunk.length;
    values += added;
    checkSize(size);
    if (values > MOST_VALUES) throw new CallError(413, `the request has more than ${MOST_VALUES} JSON values.`);
    if (track(chunk) === 'too deep') {
      throw new CallError(400, `the request is nested deeper than ${DEEPEST_JSON} levels.`);
    }
    share.take(added * BYTES_PER_VALUE + (declared > 0 ? 0 : chunk.length));
    chunks.push(chunk);
  }
  const bytes = Buffer.concat(chunks.splice(0));
  if (!isUtf8(bytes)) throw new CallError(400, 'the request is not UTF-8.');
  return bytes.toString();
}

/** The JSON of a guest's request. */
export async function readBody(incoming: IncomingMessage, share: Share): Promise<unknown> {
  const text = await readText(incoming, share);
  return parseJson(text);
}
