import { createServer } from 'node:http';
import { createServer as createTcpServer } from 'node:net';
import t from 'tap';
import { listen, startDaemon } from '../stand-ins/daemon.js';
import { usualOrFull } from '../support/breadth.js';
import { BACKENDS, DRIVERS, makeQuickWorld } from '../support/world.js';

/** Node's own client, which like the executor's WebSocket takes no notice of proxy variables. */
const nodeGet = (url) =>
  `node -e "http.get('${url}', { agent: false, autoSelectFamily: true }, (reply) => reply.pipe(process.stdout))"`;

const OPEN = { 'daemon-access': 'open' };

for (const backend of usualOrFull(DRIVERS, BACKENDS)) {
  t.test(`${backend}: the daemon is reached however its URL spells loopback`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    const [four, six] = [world.daemon.port, (await startDaemon(t, '::1')).port];
    for (const daemonUrl of [`http://127.0.0.1:${four}`, `http://localhost:${six}`, `http://[::1]:${six}`]) {
      const result = await world.launch(world.payload({ script: nodeGet(`${daemonUrl}/health`) }, { daemonUrl }));
      t.match(result, { exitCode: 0, stdout: '{"status":"ok"}' }, daemonUrl);
    }
  });

  t.test(`${backend}: a WebSocket frame in the same packet as the 101 arrives`, async (t) => {
    const world = await makeQuickWorld(t, { backend, settings: OPEN });
    world.daemon.server.on('upgrade', (_, socket) =>
      socket.end('HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n\x01\x05early'),
    );
    const client = `const socket = net.connect(${world.daemon.port}, '127.0.0.1'); socket.pipe(process.stdout);
      socket.write('GET / HTTP/1.1\\r\\nHost: x\\r\\nConnection: Upgrade\\r\\nUpgrade: websocket\\r\\n\\r\\n')`;
    t.match((await world.inGuest(`node -e "${client}"`)).stdout, /101 Switching.*early$/s);
  });

  t.test(`${backend}: the response URL and an allowed host port get forwards too`, async (t) => {
    const world = await makeQuickWorld(t, { backend, settings: OPEN });
    const [responses, database] = await Promise.all(
      ['responses', 'database'].map((name) =>
        listen(
          t,
          createServer((_, reply) => reply.end(name)),
        ),
      ),
    );
    const executorResponse = {
      url: `http://localhost:${responses}/internal/1`,
      token: 'response-token',
      requestId: '1',
    };
    const script = [responses, database].map((port) => nodeGet(`http://localhost:${port}`)).join(' && ');
    const payload = world.payload({ script }, { executorMode: 'request', executorResponse });
    t.equal((await world.launch(payload, ['--allow', `localhost:${database}`])).stdout, 'responsesdatabase');
    t.match(await world.launch(payload, ['--allow', 'localhost']), { exitCode: 5, stderr: /would open every port/ });
  });
}

t.test('local: a daemon at another address is reached without a proxy-aware client', async (t) => {
  const world = await makeQuickWorld(t);
  const daemonUrl = `http://127.0.0.2:${(await startDaemon(t, '127.0.0.2')).port}`;
  const result = await world.launch(world.payload({ script: nodeGet(`${daemonUrl}/health`) }, { daemonUrl }));
  t.match(result, { exitCode: 0, stdout: '{"status":"ok"}' });
});

t.test('a port that is open on the host but gives the guest no answer is blamed on the hop between', async (t) => {
  const world = await makeQuickWorld(t, { backend: 'sbx', settings: OPEN });
  const daemonUrl = `http://localhost:${await listen(
    t,
    createTcpServer((socket) => socket.destroy()),
  )}`;
  const result = await world.launch(world.payload({ script: 'echo ran' }, { daemonUrl }));
  t.match(result, {
    exitCode: 6,
    stderr: /hop that failed is guest to host: host.docker.internal:\d+ through the proxy.*directly/,
  });
});

t.test('msb: an open daemon at another address gets a rule for its port, and is checked like any other', async (t) => {
  const world = await makeQuickWorld(t, { backend: 'msb', settings: OPEN });
  const { port } = await startDaemon(t, '127.0.0.2');
  // The stand-in's VM has no way to any address but the host's alias.
  const result = await world.launch(world.payload({ script: 'echo ran' }, { daemonUrl: `http://127.0.0.2:${port}` }));
  t.match(result, { exitCode: 6, stderr: `guest to host: 127.0.0.2:${port} directly` });
  t.ok(world.acq.created()[0].rules.includes(`allow@127.0.0.2:tcp:${port}`));
});
