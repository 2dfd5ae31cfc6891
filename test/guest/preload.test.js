import { createServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { transformSync } from 'esbuild';
import { execa } from 'execa';
import t from 'tap';
import { FAR } from '../gate/support.js';
import { listen } from '../stand-ins/daemon.js';
import { withoutNft } from '../support/users.js';
import { until } from '../support/wait.js';
import { makeQuickWorld, makeWorld, PROJECT, read, write } from '../support/world.js';

const CLIENT = `const net = require('node:net'), [host, port, closed] = process.argv.slice(2);
  const heard = (socket) => require('node:stream/consumers').text(socket).catch((error) => error.code ?? error.message);
  process.env.HTTP_PROXY = 'http://127.0.0.1:9';
  (async () => {
    console.log(await heard(net.connect(port, host).end('ended early')));
    console.log(await heard(net.connect(closed, host)));
    console.log(await heard(net.connect(port, 'other.example.test')));
    net.connect(port, host).write('last words', () => process.exit());
  })();`;

t.test("a Node program's socket to another host behaves as a socket of its own would", async (t) => {
  const world = await makeWorld(t, { usesProxy: true });
  const heard = [];
  const server = createServer({ allowHalfOpen: true }, async (socket) => {
    heard.push(await text(socket.iterator({ destroyOnReturn: false })));
    socket.end('answered');
  });
  const port = await listen(t, server, FAR);
  write(join(world.worktree, 'client.cjs'), CLIENT);
  const { stdout } = await world.inGuest(`node client.cjs ${FAR} ${port} 9`, {}, [
    '--allow',
    `${FAR}:${port},${FAR}:9`,
  ]);
  t.match(stdout.split('\n'), ['answered', 'ECONNREFUSED', `agor-sandbox allow other.example.test:${port}`]);
  await until('the last connection has ended', () => heard.length === 2);
  t.same(heard, ['ended early', 'last words']);
});

const OWN_SERVERS = `const net = require('node:net'), dns = require('node:dns');
  const heard = (options) => require('node:stream/consumers').text(net.connect(options)).catch((error) => error.message);
  const server = net.createServer((socket) => socket.end('own')).listen(0, '0.0.0.0', async () => {
    const { port } = server.address();
    console.log(await heard({ port, host: 'a'.repeat(70000) }));
    console.log(await heard({ port, host: '127.0.0.3' }));
    console.log(await heard({ port, host: 'app.test', lookup: (_, how, done) => dns.lookup('127.0.0.1', how, done) }));
    console.log(await heard({ port, host: 'app.test', lookup() {} }));
    console.log(await heard({ port: 5432, host: (await dns.promises.lookup('db.example.test')).address }));
    server.close();
  });`;

t.test('a Node program reaches its own servers by any address or lookup, and a forward by its address', async (t) => {
  const world = withoutNft(await makeWorld(t));
  write(join(world.worktree, 'own.cjs'), OWN_SERVERS);
  const proxy = createServer((socket) => socket.once('data', () => socket.end('HTTP/1.1 200 OK\r\n\r\nthe database')));
  const env = { HTTPS_PROXY: `http://127.0.0.1:${await listen(t, proxy)}` };
  const payload = world.payload({ script: 'node own.cjs' });
  const { stdout } = await world.launch(payload, ['--allow', 'db.example.test:5432'], { env });
  t.match(stdout.split('\n'), [
    'too long for a host',
    /^own$/,
    /^own$/,
    'agor-sandbox allow app.test:',
    'the database',
  ]);
});

t.test('the preload reads no variable and changes nothing under Deno, which asks permission for both', async (t) => {
  const asDeno = `Object.defineProperty(process.versions, 'deno', { value: '2.8.0' }); const { connect } = net.Socket.prototype;
    process.env = new Proxy({}, { get(_, name) { if (/^AGOR/.test(name)) throw new Error('NotCapable'); } });
    require('./dist/guest/redirect.cjs'); connect === net.Socket.prototype.connect`;
  t.equal((await execa('node', ['-p', asDeno], { cwd: PROJECT })).stdout, 'true');
});

t.test('the preload, and the option that names it, are such as an old Node can read', async (t) => {
  const code = read(join(PROJECT, 'dist/guest/redirect.cjs'));
  const [old, recent] = ['node8', 'esnext'].map((target) => transformSync(code, { target }).code);
  t.equal(old, recent);
  t.notMatch(code, /require\("node:|globalThis/);
  t.match(
    (await (await makeQuickWorld(t, { usesProxy: true })).inGuest('echo $NODE_OPTIONS')).stdout,
    /^--require \/\S+\.cjs$/,
  );
});
