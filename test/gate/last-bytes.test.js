import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { usualOrFull } from '../support/breadth.js';
import { importSource } from '../support/source.js';
import { until } from '../support/wait.js';
import { makeQuickWorld, makeWorld, PROJECT, write } from '../support/world.js';
import { FAR } from './support.js';

/** Counts the bytes of each connection, which it reads slowly. */
async function startCounter(t, host = '127.0.0.1', greet = () => {}) {
  const counts = [];
  const server = createServer({ allowHalfOpen: true }, async (socket) => {
    await greet(socket);
    let count = 0;
    for await (const chunk of socket) count += await sleep(4, chunk.length);
    counts.push(count);
  });
  return { counts, port: await listen(t, server, host) };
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

/** Sends a head through the proxy and waits for the answer. Then it sends 9 MB, and ends. */
const AFTER_ANSWER = `exec 3<>/dev/tcp/127.0.0.1/\${HTTP_PROXY##*:}; printf "$1" >&3
  while read -r line <&3 && test \${#line} != 1; do :; done; exec head -c 9000000 /dev/zero >&3`;

for (const backend of usualOrFull(['msb'], ['local', 'msb'])) {
  t.test(`${backend}: so does the rest of a WebSocket, and of an upload that was answered early`, async (t) => {
    const world = await makeQuickWorld(t, { backend, usesProxy: true });
    const script = write(join(world.worktree, 'send.sh'), AFTER_ANSWER);
    const upgrade = 'Connection: Upgrade\r\nUpgrade: websocket';
    for (const [method, headers, answer] of [
      ['GET', upgrade, `101 OK\r\n${upgrade}`],
      ['PUT', 'Content-Length: 9000000', '202 OK\r\nContent-Length: 0'],
    ]) {
      const { counts, port } = await startCounter(t, FAR, async (socket) => {
        await once(socket, 'data');
        socket.write(`HTTP/1.1 ${answer}\r\n\r\n`);
      });
      const head = `${method} http://${FAR}:${port}/ HTTP/1.1\r\nHost: x\r\n${headers}\r\n\r\n`;
      await world.inGuest(`exec bash ${script} '${head}'`, {}, ['--allow', `${FAR}:${port}`]);
      await until('the server has read to the end', () => counts.length > 0);
      t.same(counts, [9_000_000], method);
    }
  });
}

t.test('a slow server that has ended its own half gets all of each upload', async (t) => {
  const world = await makeWorld(t);
  const { counts, port } = await startCounter(t, undefined, (socket) => socket.end());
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

t.test("a job's own server, as OpenCode's, is not missed while the last bytes go out", async (t) => {
  const { port } = await startCounter(t, FAR);
  const forwards = [{ host: 'localhost', port, routes: [{ host: FAR, proxied: false }] }];
  const sidecars = [{ argv: ['sleep', '600'], urlVariable: 'SERVER_URL', readyPath: '/', warmUp: [], needs: [] }];
  const job = write(join(t.testdir(), 'job.json'), JSON.stringify({ links: [], path: [], forwards, sidecars }));
  const upload = ['bash', '-c', `head -c 12000000 /dev/zero >/dev/tcp/127.0.0.1/${port}`];
  const launcher = [join(PROJECT, 'dist/guest/launcher.cjs'), job, '--', ...upload];
  const { serveChannel } = await importSource('gate/channel.ts');
  const { CHANNEL_VARIABLE } = await importSource('protocol/job.ts');
  const env = { PATH: process.env.PATH, [CHANNEL_VARIABLE]: '5' };
  const guest = spawn('node', launcher, { env, stdio: ['ignore', 'ignore', 'inherit', 'ignore', 'ignore', 'pipe'] });
  const options = {
    rules: [],
    servers: [`${FAR}:${port}`],
    repos: [],
    handlers: [],
    stateDir: t.testdirName,
    hidden: [],
    say() {},
  };
  const reports = [];
  t.teardown(serveChannel(guest.stdio[5], options, (status) => reports.push(status)).close);
  const [code] = await once(guest, 'exit');
  t.strictSame([code, reports], [0, [{ event: 'started' }]]);
});
