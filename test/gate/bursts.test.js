import { createServer } from 'node:net';
import { join } from 'node:path';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { usualOrFull } from '../support/breadth.js';
import { until } from '../support/wait.js';
import { makeWorld, write } from '../support/world.js';

const BLOCK = Buffer.alloc(30_000);
const flood = (socket) => socket.write(BLOCK, (error) => error || flood(socket));

/** Makes COUNT connections to a port, 200 at a time. It drops each at the first byte, or sends until it is dropped. */
const CLIENT = `const [habit, port, count] = process.argv.slice(2), block = Buffer.alloc(30000);
  const flood = (socket) => socket.write(block, (error) => error || flood(socket));
  let made = 0;
  const next = () => {
    if (made++ >= count) return;
    const socket = require('node:net').connect(port, '127.0.0.1').on('error', () => {}).on('close', next);
    if (habit === 'drops') socket.once('data', () => socket.resetAndDestroy());
    else flood(socket.resume());
  };
  for (let at = 0; at < 200; at++) next();`;

async function afterBurst(t, backend, { habit, count, serve }) {
  const world = await makeWorld(t, { backend });
  let [seen, open] = [0, 0];
  const server = createServer((socket) => {
    [seen, open] = [seen + 1, open + 1];
    serve(socket.on('error', () => {}).on('close', () => open--));
  });
  const port = await listen(t, server);
  write(join(world.worktree, 'client.cjs'), CLIENT);
  const rest = `curl -s ${world.daemon.url}/health`;
  world.configure({ allow: `localhost:${port}` });
  const task = await world.liveTask(`node client.cjs ${habit} ${port} ${count}`, { rest });
  await until('each connection has ended on the host too', () => open === 0);
  t.equal(seen, count);
  t.match((await task.finish()).stdout, '{"status":"ok"}', 'the daemon is still reached');
}

for (const backend of usualOrFull(['local'], ['local', 'msb'])) {
  t.test(`${backend}: the channel outlives any number of connections that the guest drops`, (t) =>
    afterBurst(t, backend, { habit: 'drops', count: 1500, serve: (socket) => socket.write('x') }),
  );

  t.test(`${backend}: a download that the guest drops ends at its server`, (t) =>
    afterBurst(t, backend, { habit: 'drops', count: 20, serve: flood }),
  );

  t.test(`${backend}: an upload that its server drops ends in the guest`, (t) =>
    afterBurst(t, backend, {
      habit: 'sends',
      count: 20,
      serve: (socket) => socket.once('data', () => socket.resetAndDestroy()),
    }),
  );
}
