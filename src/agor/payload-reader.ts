import { readSync } from 'node:fs';
import { finished } from 'node:stream/promises';
import * as z from 'zod/mini';
import { Exit, errorCode, Failure } from '../base/failure.ts';
import { decodeText, MIB } from '../base/files.ts';
import { DEEPEST_JSON, nestingTracker, someText } from '../base/json.ts';
import { sleepSync, within } from '../base/time.ts';
import { passOver } from '../protocol/debug.ts';

const LARGEST_PAYLOAD = 32 * MIB;
const DRAIN_MS = 300;
const PIPE_IT = 'Pipe in the JSON that Agor sends, as in: agor-sandbox --dry-run < payload.json';

/** Descriptor 0 is read directly: under Agor it is a socket, which /dev/stdin cannot open. */
function readChunk(buffer: Buffer): number {
  for (;;) {
    try {
      return readSync(0, buffer);
    } catch (error) {
      if (errorCode(error) === 'EISDIR')
        throw new Failure(Exit.input, 'stdin is a folder, and not a payload.', PIPE_IT);
      if (errorCode(error) !== 'EAGAIN') return 0;
      sleepSync(5);
    }
  }
}

function parse(chunks: Buffer[]): unknown {
  const text = decodeText(Buffer.concat(chunks));
  if (text.trim() === '') return new Failure(Exit.input, 'stdin is empty, so there is no payload.', PIPE_IT);
  try {
    return JSON.parse(text);
  } catch (error) {
    // The parser's own message quotes the input, which holds tokens.
    const position = /at position (\d+)/.exec((error as Error).message)?.[1];
    const line = position === undefined ? '' : ` at line ${text.slice(0, Number(position)).split('\n').length}`;
    return new Failure(Exit.input, `the payload on stdin is not valid JSON${line}.`, PIPE_IT);
  }
}

/** Agor has no handler for a pipe that breaks under it, so the rest is read first, unless it has no end. */
async function refuse(what: string, fix: string): Promise<never> {
  await within(DRAIN_MS, finished(process.stdin.resume()).catch(passOver('the rest of stdin')));
  process.stdin.destroy();
  throw new Failure(Exit.input, what, fix);
}

/** Reads one JSON document. It returns as soon as a whole one has come, so a pipe left open is no hang. */
export async function readStdinJson(): Promise<unknown> {
  const buffer = Buffer.allocUnsafe(64 * 1024);
  const track = nestingTracker();
  const chunks: Buffer[] = [];
  let size = 0;
  let isBroken = false;
  for (let count = readChunk(buffer); count > 0; count = readChunk(buffer)) {
    size += count;
    if (size > LARGEST_PAYLOAD) {
      await refuse('the payload is larger than 32 MiB.', 'Put large content in a file, and name that in the prompt.');
    }
    const chunk = Buffer.from(buffer.subarray(0, count));
    chunks.push(chunk);
    const state = track(chunk);
    if (state === 'too deep') {
      await refuse(`the payload is nested deeper than ${DEEPEST_JSON} levels.`, "Send what Agor's daemon sends.");
    }
    if (state === 'closed' && !isBroken) {
      const whole = parse(chunks);
      if (!(whole instanceof Failure)) return whole;
      isBroken = true;
    }
  }
  const value = parse(chunks);
  if (value instanceof Failure) throw value;
  return value;
}

/** The id of the task that Agor's cleanup command is called for. */
export async function readCleanupRequest(): Promise<string | undefined> {
  return z.object({ task_id: someText }).safeParse(await readStdinJson()).data?.task_id;
}
