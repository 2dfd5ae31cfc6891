import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { usualOrFull } from '../support/breadth.js';
import { until } from '../support/wait.js';
import { makeWorld } from '../support/world.js';

/** Counts the bytes of each connection, which it reads slowly. */
async function startCounter(t, greet = () => {}) {
  const counts = [];
  const server = createServer({ allowHalfOpen: true }, async (socket) => {
    greet(socket);
    let count = 0;
    for await (const chunk of socket) count += await sleep(4, chunk.length);
    counts.push(count);
  });
  return { counts, port: await listen(t, server) };
}

for (const backend of usualOrFull(['local'], ['local', 'msb'])) {
  t.test(`${backend}: what a command sends just before it ends arrives whole`, async (t) => {
    const world = await makeWorld(t, { backend });
    const { counts, port } = await startCounter(t);
    await world.cli(['allow', `localhost:${port}`]);
    for (const size of [3, 12_000_000]) {
      const sent = await world.inGuest(`exec bash -c 'head -c ${size} /dev/zero >/dev/tcp/127.0.0.1/${port}'`);
      await until('the server has read to the end', () => counts.length > 0);
      t.same(counts.splice(0), [size]);
      t.notMatch(sent.stderr, 'dropped');
    }
  });
}

t.test('a slow server that has ended its own half gets all of each upload', async (t) => {
  const world = await makeWorld(t);
  const { counts, port } = await startCounter(t, (socket) => socket.end());
  const sizes = Array.from({ length: 30 }, (_, at) => 4_000_000 + at * 77_777);
  const upload = `(exec 3<>/dev/tcp/127.0.0.1/${port}; cat <&3; head -c $size /dev/zero >&3)`;
  await world.inGuest(`bash -c 'for size in ${sizes.join(' ')}; do ${upload} & done; wait'`, {}, [
    '--allow',
    `localhost:${port}`,
  ]);
  await until('each upload has ended', () => counts.length === sizes.length);
  t.same(counts.sort(), sizes);
});

t.test('a server that takes nothing holds a command up only briefly, and the user is told', async (t) => {
  const world = await makeWorld(t);
  const server = createServer({ pauseOnConnect: true }, (socket) => t.teardown(() => socket.destroy()));
  const port = await listen(t, server);
  const script = `timeout 1 bash -c 'cat /dev/zero >/dev/tcp/127.0.0.1/${port}'; exit 7`;
  t.match(await world.inGuest(script, {}, ['--allow', `localhost:${port}`]), {
    exitCode: 7,
    stderr: /took none of for 5s, so it was dropped\. Have the command wait/,
  });
});
