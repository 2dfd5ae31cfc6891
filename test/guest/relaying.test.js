import { once } from 'node:events';
import { connect, createServer } from 'node:http2';
import { createConnection } from 'node:net';
import { PassThrough } from 'node:stream';
import { text } from 'node:stream/consumers';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { importSource } from '../support/source.js';
import { until } from '../support/wait.js';

const { asConnection } = await importSource('net/http2-patches.ts');
const { createRelayServer } = await importSource('net/http.ts');

t.test('a stream whose last bytes the other end hung up on closes, once its answer is read', async (t) => {
  const server = createServer().on('stream', (stream) => {
    stream.pause().respond();
    stream.end('no', () => stream.destroy());
  });
  const session = connect(`http://127.0.0.1:${await listen(t, server)}`);
  const stream = asConnection(session.request({ ':method': 'POST' }));
  stream.write(Buffer.alloc(1_000_000));
  await once(stream.end(), 'response');
  await until('the other end has hung up', () => stream.closed);
  t.equal(await text(stream.pipe(new PassThrough())), 'no');
  await t.resolves(until('the stream is gone', () => stream.destroyed, 10_000));
  session.destroy();
});

t.test('a body that is waiting for room is not dropped when its answer ends', async (t) => {
  const slow = new PassThrough({ highWaterMark: 1 });
  const server = createRelayServer(async (incoming, response) => {
    await until('the whole body is here', () => incoming.complete);
    incoming.pipe(slow);
    await once(incoming, 'pause');
    response.end();
  });
  const near = createConnection(await listen(t, server), '127.0.0.1');
  near.write(`PUT / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n`);
  await once(near, 'data');
  t.equal(await text(slow), 'ab');
  near.destroy();
});
