import type { Duplex } from 'node:stream';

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
      .pipe(to);
  }
}

/**
 * For each stream of the channel. If a batch of writes ends in an empty one, as HTTP/1 messages often do, Node's HTTP/2
 * frees the batch before it is sent, and other memory goes out in its place. So a batch becomes one write.
 */
export function withJoinedWrites<Stream extends Duplex>(stream: Stream): Stream {
  stream._writev = (batch, done) => {
    const parts = batch.map(({ chunk, encoding }) =>
      typeof chunk === 'string' ? Buffer.from(chunk, encoding) : chunk,
    );
    stream._write(Buffer.concat(parts), 'buffer' as BufferEncoding, done);
  };
  return stream;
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
