import type { Readable, Writable } from 'node:stream';
import type { Log } from '../../base/log.ts';

/** Passes a child's output on as it comes, at the reader's pace, and keeps a copy in the log. */
export function relay(
  name: 'stdout' | 'stderr',
  log: Log,
  watch?: (chunk: Buffer) => void,
): (stream: Readable) => void {
  return (stream) => {
    const target = process[name];
    // If the daemon restarts, nobody reads any more. The task goes on, and its log still fills.
    target.on('error', () => stream.unpipe(target).resume());
    stream.pipe(target, { end: false });
    stream.on('data', (chunk: Buffer) => {
      log.record(name, chunk);
      watch?.(chunk);
    });
  };
}

/** `process.exit` would drop what a slow reader has not taken yet, and old Agor finds its result in the last line. */
export async function flushOutput(...streams: Writable[]): Promise<void> {
  const pending = streams.filter((stream) => stream.writableLength > 0 && !stream.destroyed);
  await Promise.all(pending.map((stream) => new Promise((resolve) => stream.write('', resolve))));
}
