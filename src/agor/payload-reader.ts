import { readSync } from 'node:fs';
import { Exit, errorCode, Failure } from '../base/failure.ts';
import { decodeText } from '../base/files.ts';
import { sleepSync } from '../base/time.ts';

const LARGEST_PAYLOAD = 32 * 1024 * 1024;
const [QUOTE, BACKSLASH, OPEN, CLOSE] = Buffer.from('"\\{}');

/** Returns a function that says whether the chunks so far close the outermost JSON object. */
function objectEndFinder(): (chunk: Buffer) => boolean {
  let depth = 0;
  let inString = false;
  let escaped = false;
  return (chunk) => {
    for (const byte of chunk) {
      if (escaped) escaped = false;
      else if (inString) [escaped, inString] = [byte === BACKSLASH, byte !== QUOTE];
      else if (byte === QUOTE) inString = true;
      else if (byte === OPEN) depth++;
      else if (byte === CLOSE && --depth === 0) return true;
    }
    return false;
  };
}

/** Descriptor 0 is read directly: under Agor it is a socket, which /dev/stdin cannot open. */
function readChunk(buffer: Buffer): number {
  for (;;) {
    try {
      return readSync(0, buffer);
    } catch (error) {
      if (errorCode(error) !== 'EAGAIN') return 0;
      sleepSync(5);
    }
  }
}

function parse(chunks: Buffer[]): unknown {
  const text = decodeText(Buffer.concat(chunks));
  const fix = 'Pipe in the JSON that Agor sends, as in: agor-sandbox --dry-run < payload.json';
  if (text.trim() === '') return new Failure(Exit.input, 'stdin is empty, so there is no payload.', fix);
  try {
    return JSON.parse(text);
  } catch (error) {
    // The parser's own message quotes the input, which holds tokens.
    const position = /at position (\d+)/.exec((error as Error).message)?.[1];
    const line = position === undefined ? '' : ` at line ${text.slice(0, Number(position)).split('\n').length}`;
    return new Failure(Exit.input, `the payload on stdin is not valid JSON${line}.`, fix);
  }
}

/**
 * Reads one JSON document. It returns as soon as a whole one has come, so a pipe left open is no hang. Anything else
 * is read to its end first, because Agor has no handler for a pipe that breaks under it.
 */
export function readStdinJson(): unknown {
  const buffer = Buffer.allocUnsafe(64 * 1024);
  let closesObject: ReturnType<typeof objectEndFinder> | undefined = objectEndFinder();
  let chunks: Buffer[] = [];
  let size = 0;
  for (let count = readChunk(buffer); count > 0; count = readChunk(buffer)) {
    size += count;
    if (size > LARGEST_PAYLOAD) {
      chunks = [];
      continue;
    }
    const chunk = Buffer.from(buffer.subarray(0, count));
    chunks.push(chunk);
    if (closesObject?.(chunk)) {
      const whole = parse(chunks);
      if (!(whole instanceof Failure)) return whole;
      closesObject = undefined;
    }
  }
  if (size > LARGEST_PAYLOAD) {
    throw new Failure(
      Exit.input,
      'the payload is larger than 32 MiB.',
      'Put large content in a file, and name that in the prompt.',
    );
  }
  const value = parse(chunks);
  if (value instanceof Failure) throw value;
  return value;
}
