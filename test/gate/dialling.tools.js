import dns from 'node:dns';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer as createTlsServer } from 'node:https';
import { syncBuiltinESMExports } from 'node:module';
import { createServer } from 'node:net';
import { mock } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { execa } from 'execa';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { makeTls } from '../stand-ins/usai.js';
import { importSource } from '../support/source.js';
import { until } from '../support/wait.js';
import { makeQuickWorld } from '../support/world.js';
import { FAR, serve } from './support.js';

const { connectTo } = await importSource('net/connect.ts');
const { addressesOf } = await importSource('net/addresses.ts');
const { request } = await importSource('net/request.ts');
const { sleepSync } = await importSource('base/time.ts');

const NEAR = '127.0.0.1';
t.afterEach(() => mock.reset());

/** With its queue full, the kernel drops each new connection's first packet. Each line on stdin makes room for one. */
const DEAF = `import socket, sys
server = socket.create_server(('${NEAR}', 0), backlog=0)
filler = socket.create_connection(server.getsockname())
print(server.getsockname()[1], flush=True)
for line in sys.stdin: server.accept()`;

async function deafServer(t) {
  const server = execa('python3', ['-c', DEAF]);
  t.teardown(() => server.stdin.end());
  const [port] = await once(server.stdout, 'data');
  return { port: Number(String(port)), hear: () => server.stdin.write('\n') };
}

/** The kernel's state and running timer for each IPv4 connection to this port. */
const connectionsTo = (port) =>
  readFileSync('/proc/net/tcp', 'utf8')
    .split('\n')
    .map((line) => line.trim().split(/\s+/))
    .filter(([, , far]) => Number.parseInt(far?.split(':')[1], 16) === port)
    .map(([, , , state, , timer]) => ({ isDialling: state === '02', isProbed: timer.startsWith('02') }));

t.test('an address that is slow to answer is kept while the next is tried', async (t) => {
  const { port, hear } = await deafServer(t);
  const dialled = connectTo([NEAR, FAR], port);
  await setTimeout(400);
  hear();
  t.equal((await dialled).remoteAddress, NEAR);
  (await dialled).destroy();
});

t.test('an address that never answers gives way to the next, or to the time limit', async (t) => {
  const { port } = await deafServer(t);
  await t.rejects(connectTo([NEAR, FAR], port, 300), /timed out/);
  await t.rejects(connectTo([FAR], port), { code: 'ECONNREFUSED' });
  const other = createServer().listen(port, FAR);
  t.teardown(() => other.close());
  await once(other, 'listening');
  const socket = await connectTo([NEAR, FAR], port);
  t.equal(socket.remoteAddress, FAR);
  await t.resolves(until('the other dial has ended', () => !connectionsTo(port).some((one) => one.isDialling), 5000));
  socket.destroy();
});

t.test('eight addresses are tried, and both families are among them', async (t) => {
  const port = await serve(t);
  const closed = Array.from({ length: 8 }, (_, index) => `127.0.1.${index + 1}`);
  await t.rejects(connectTo([...closed, FAR], port), { code: 'ECONNREFUSED' });
  const socket = await connectTo([...closed, `::ffff:${FAR}`], port);
  t.equal(socket.remoteFamily, 'IPv6');
  socket.destroy();
});

t.test('a silent connection is probed, so that a NAT does not forget it', async (t) => {
  const port = await serve(t);
  const socket = await connectTo([FAR], port);
  t.match(connectionsTo(port), [{ isProbed: true }]);
  socket.destroy();
});

t.test('a request does not lose its server while this process is busy', async (t) => {
  const port = await serve(t);
  const found = [FAR, NEAR].map((address) => ({ address, family: 4 }));
  mock.method(dns.promises, 'lookup', async () => {
    setImmediate(sleepSync, 1100);
    return found;
  });
  syncBuiltinESMExports();
  t.match(await request(`http://daemon.test:${port}/`), { status: 200 });
});

t.test("a request's time limit covers its dial", async (t) => {
  const { port } = await deafServer(t);
  await t.rejects(request(`http://${NEAR}:${port}/`, { timeoutMs: 300 }), /no answer in 0.3s/);
});

t.test("the launcher's own requests trust what the host trusts, and nothing else", async (t) => {
  const world = await makeQuickWorld(t);
  const hosts = [];
  const daemon = createTlsServer(await makeTls(world), ({ url, headers }, response) => {
    if (url.startsWith('/sessions/')) hosts.push(headers.host);
    response.end('{}');
  });
  const host = `localhost:${await listen(t, daemon)}`;
  const launch = () => world.launch(world.payload({ script: 'true' }, { daemonUrl: `https://${host}` }));
  const certificate = world.env.NODE_EXTRA_CA_CERTS;
  delete world.env.NODE_EXTRA_CA_CERTS;
  await launch();
  t.same(hosts, []);
  world.env.SSL_CERT_FILE = certificate;
  await launch();
  t.same(hosts, [host]);
});

t.test('connections to one name share a lookup that is under way, and keep no answer', async (t) => {
  const answers = [
    () => Promise.reject(new Error('no answer')),
    async () => [{ address: NEAR }],
    async () => [{ address: FAR }],
  ];
  mock.method(dns.promises, 'lookup', () => answers.shift()());
  syncBuiltinESMExports();
  const twice = () => Promise.all([addressesOf('web.test'), addressesOf('web.test')]);
  await t.rejects(twice(), /no answer/);
  t.same(await twice(), [[NEAR], [NEAR]]);
  t.same(await twice(), [[FAR], [FAR]]);
});
