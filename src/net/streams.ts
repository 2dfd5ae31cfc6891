import type { Socket } from 'node:net';
import type { Duplex, Writable } from 'node:stream';

/** What a socket may gather for one write. */
export const GATHERED = { highWaterMark: 256 * 1024 };

/** How long the last words of a broken connection wait for a reader that is slow. */
const LAST_WORDS_MS = 1000;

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
      .on('error', () => setTimeout(() => to.destroy(), LAST_WORDS_MS).unref())
      .once('close', finish)
      .on('data', (piece) => gather(piece, to))
      .pipe(to);
  }
}

/** A server that refuses an upload may reset at once. Node would drop its answer unread, at the first write that fails. */
export function readingOn(socket: Socket): Socket {
  const { _write, _writev } = socket;
  const later = (done: (error?: Error | null) => void) => (error?: Error | null) => {
    if (!error || socket.readableEnded) return done(error);
    const timer = setTimeout(done, LAST_WORDS_MS, error).unref();
    socket.once('end', () => socket.destroy(error)).once('close', () => clearTimeout(timer));
  };
  socket._write = (chunk, encoding, done) => _write.call(socket, chunk, encoding, later(done));
  socket._writev = (batch, done) => _writev?.call(socket, batch, later(done));
  return socket;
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
