import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { importSource } from '../support/source.js';
import { until } from '../support/wait.js';
import { PROJECT, write } from '../support/world.js';

const { serveChannel } = await importSource('gate/channel.ts');
const { CHANNEL_VARIABLE, STDIO_CHANNEL } = await importSource('protocol/job.ts');
const { carryStdio } = await importSource('sandbox/carried.ts');

t.test('over stdio, much is on its way before any answer, and both ways at once lose nothing', async (t) => {
  const stateDir = t.testdir();
  const job = { env: {}, links: [], path: [], forwards: [], sidecars: [] };
  const args = [join(PROJECT, 'dist/guest/launcher.cjs'), write(join(stateDir, 'job.json'), JSON.stringify(job)), '--'];
  const env = { PATH: process.env.PATH, [CHANNEL_VARIABLE]: STDIO_CHANNEL };
  const guest = spawn(process.execPath, [...args, 'cat'], { env, stdio: ['pipe', 'pipe', 'inherit'] });
  t.teardown(() => guest.kill('SIGKILL'));

  const [input, output, server] = [new PassThrough(), new PassThrough(), createServer()];
  const { streams } = carryStdio(
    input,
    (stream) => stream.pipe(output),
    (stream) => stream.resume(),
  );
  const wire = connect(await listen(t, server), '127.0.0.1').on('error', () => {});
  const [socket] = await once(server, 'connection');
  wire.pipe(guest.stdin.on('error', () => {}));
  guest.stdout.pipe(wire);
  const options = { rules: [], servers: [], repos: [], stateDir, hidden: [], say() {} };
  await new Promise((started) => t.teardown(serveChannel(socket, options, started, streams).close));

  // This stands for a long round trip: the host hears nothing of the guest for now.
  guest.stdout.unpipe(wire);
  const bytes = randomBytes(32 * 1024 * 1024);
  input.end(bytes);
  await until('most of a megabyte has been sent', () => wire.bytesRead > 900_000);
  guest.stdout.pipe(wire);
  t.ok(bytes.equals(await buffer(output)));
});
