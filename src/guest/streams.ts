import type { Duplex, Writable } from 'node:stream';

/** What a socket may gather for one write. */
export const GATHERED = { highWaterMark: 256 * 1024 };

/** Bulk data comes in pieces, cut at each frame and each read. Those of one turn of the loop go in one write. */
function gather(piece: Buffer, to: Writable): void {
  if (piece.length < 4096 || to.writableCorked) return;
  to.cork();
  setImmediate(() => to.uncork());
}

/** Joins two connections. Either side may end its half first, and what it has sent still arrives. */
export function joinStreams(one: Duplex, other: Duplex): void {
  for (const [from, to] of [
    [one, other],
    [other, one],
  ] as const) {
    const finish = () => to.end(() => to.destroy());
    if (from.destroyed) finish();
    from
      .on('error', () => to.destroy())
      .once('close', finish)
      .on('data', (piece) => gather(piece, to))
      .pipe(to);
  }
}

/** Repeats a read or write on a descriptor that another process has made non-blocking. */
export function patiently(transfer: () => number): number {
  for (;;) {
    try {
      return transfer();
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2);
    }
  }
}
