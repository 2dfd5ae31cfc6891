import type { Readable, Writable } from 'node:stream';

/**
 * Passes a child's output on as it comes, at the reader's pace. Once nobody reads, as after a restart of the daemon, or
 * the reader falls behind after `impatient` has resolved, the rest goes to `watch` alone.
 */
export function relayTo(target: Writable, watch?: (chunk: Buffer) => void, impatient?: Promise<unknown>) {
  return (stream: Readable): void => {
    const discard = () => stream.unpipe(target).resume();
    stream.pipe(target.on('error', discard), { end: false });
    if (watch) stream.on('data', watch);
    const discardIfBehind = () => target.writableNeedDrain && discard();
    void impatient?.then(() => {
      stream.on('data', discardIfBehind);
      discardIfBehind();
    });
  };
}

/** Programs complain early, so only the start of their output is searched for what to advise. */
const SEARCHED_BYTES = 256 * 1024;

export function keepStart() {
  const start = {
    text: '',
    watch(chunk: Buffer) {
      if (start.text.length < SEARCHED_BYTES) start.text += chunk;
    },
  };
  return start;
}

/** `process.exit` would drop what a slow reader has not taken yet, and old Agor finds its result in the last line. */
export async function flushOutput(): Promise<void> {
  const pending = [process.stdout, process.stderr].filter((stream) => stream.writableLength > 0 && !stream.destroyed);
  await Promise.all(pending.map((stream) => new Promise((resolve) => stream.write('', resolve))));
}
