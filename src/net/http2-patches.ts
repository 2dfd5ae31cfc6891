import type { Http2Stream } from 'node:http2';
import { passOver } from '../protocol/debug.ts';

/** Mends two ways in which a stream of Node's HTTP/2 differs from the connection that it stands for. */
export function asConnection<Stream extends Http2Stream>(stream: Stream): Stream {
  // A batch that ends in an empty write, as HTTP/1 messages often do, is freed too early and goes out as other memory.
  stream._writev = (batch, done) => {
    const parts = batch.map(({ chunk, encoding }) =>
      typeof chunk === 'string' ? Buffer.from(chunk, encoding) : chunk,
    );
    stream._write(Buffer.concat(parts), 'buffer' as BufferEncoding, done);
  };
  // When the other end has hung up, a write that waits for room would keep the stream open for ever.
  const closeIfOver = () => stream.closed && stream.readableEnded && stream.destroy();
  return stream.on('error', passOver('a stream of the channel')).once('aborted', closeIfOver).once('end', closeIfOver);
}
