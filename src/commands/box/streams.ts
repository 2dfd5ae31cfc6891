import type { Readable, Writable } from 'node:stream';
import { sleep } from '../../base/time.ts';

const CAPTURED_BYTES = 1024 * 1024;
/** How long a signalled command's output is still passed on, such as what its trap prints. */
const LAST_WORDS_MS = 3000;

/** Keeps the end of a command's output. */
export function capture() {
  const chunks: Buffer[] = [];
  let [held, total] = [0, 0];
  const take = (chunk: Buffer) => {
    chunks.push(chunk);
    held += chunk.length;
    total += chunk.length;
    while (held - (chunks[0]?.length ?? 0) >= CAPTURED_BYTES) held -= chunks.shift()?.length ?? 0;
  };
  return {
    sink: (stream: Readable) => void stream.on('data', take),
    text: () => Buffer.concat(chunks).subarray(-CAPTURED_BYTES).toString(),
    isCut: () => total > CAPTURED_BYTES,
  };
}

/** Passes a command's output on at the reader's pace. A reader that stalls cannot hold off a signal. */
export function passOn(target: Writable, signalled: Promise<unknown>) {
  const broken = new Promise<'SIGPIPE'>((resolve) => target.on('error', () => resolve('SIGPIPE')));
  const sink = (stream: Readable) => {
    const discard = () => stream.unpipe(target).resume();
    stream.pipe(target, { end: false });
    void broken.then(discard);
    void signalled.then(() => sleep(LAST_WORDS_MS)).then(discard);
  };
  /** Exiting would drop what a slow reader has not taken yet. */
  const flush = () => target.writableLength > 0 && new Promise((resolve) => target.write('', resolve));
  return { sink, broken, flush };
}
