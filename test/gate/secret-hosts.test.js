import { createHash, randomBytes } from 'node:crypto';
import { createServer } from 'node:https';
import { createServer as createTcpServer } from 'node:net';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { makeTls } from '../stand-ins/usai.js';
import { until } from '../support/wait.js';
import { makeQuickWorld, write } from '../support/world.js';
import { FAR } from './support.js';

/* The gate opens TLS to a host that has a secret. Neither end should be able to tell. */

const VALUE = 'the-real-value-91c2';

async function worldWithHost(t, answer, value = VALUE) {
  const world = await makeQuickWorld(t);
  const server = createServer(await makeTls(world), answer);
  const at = `${FAR}:${await listen(t, server, FAR)}`;
  world.configure({ secret: `KEY=${write(join(world.home, 'key'), value)}@${at}` });
  return { world, server, url: `https://${at}` };
}

t.test('a request gets its answer after the host has closed the idle connection', async (t) => {
  const { world, url } = await worldWithHost(t, ({ socket, url }, response) =>
    response.end(url, () => setTimeout(() => socket.end(), 50)),
  );
  const { stdout } = await world.inGuest(`curl -sSm 20 --rate 120/m ${url}/first ${url}/second 2>&1`);
  t.equal(stdout, '/first/second');
});

t.test('a body that is sent compressed arrives with the same bytes', async (t) => {
  const archive = gzipSync(randomBytes(100_000));
  const { world, url } = await worldWithHost(t, (_, response) =>
    response.writeHead(200, { 'content-encoding': 'gzip' }).end(archive),
  );
  const { stdout } = await world.inGuest(`curl -sS ${url}/app.tar.gz | sha256sum`);
  t.equal(stdout, `${createHash('sha256').update(archive).digest('hex')}  -`);
});

t.test('a secret that is an ordinary word is left in what is downloaded', async (t) => {
  const { world, url } = await worldWithHost(t, (_, response) => response.end('apt install postgres'), 'postgres');
  t.equal((await world.inGuest(`curl -sS ${url} -H "x-api-key: $KEY"`)).stdout, 'apt install postgres');
});

t.test("an earlier request's key is masked, since the host is asked for no compression", async (t) => {
  const keys = [];
  const { world, url } = await worldWithHost(t, ({ headers }, response) => {
    keys.push(headers['x-api-key']);
    response.end(`${keys[0]} in ${headers['accept-encoding']}`);
  });
  const script = `curl -so /dev/null ${url} -H "x-api-key: $KEY"; curl -sS --compressed -H 'accept-encoding: zstd' ${url}`;
  t.equal((await world.inGuest(script)).stdout, `${'*'.repeat(VALUE.length)} in identity`);
  t.equal(keys[0], VALUE);
});

t.test('a switch of protocols that nobody asked for is an error', async (t) => {
  const { world, url } = await worldWithHost(t, ({ socket }) =>
    socket.write('HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: other\r\n\r\n'),
  );
  t.match((await world.inGuest(`curl -sSm 20 ${url}`)).stdout, /^agor-sandbox: the server gave no usable answer/);
});

t.test('each usual header for credentials takes a placeholder', async (t) => {
  const names = ['api-key', 'apikey', 'private-token', 'x-auth-token', 'x-vault-token', 'ocp-apim-subscription-key'];
  const { world, url } = await worldWithHost(t, ({ headers }, response) =>
    response.end(names.filter((name) => headers[name] === VALUE).join()),
  );
  const { stdout } = await world.inGuest(`curl -sS ${url} ${names.map((name) => `-H "${name}: $KEY"`).join(' ')}`);
  t.equal(stdout, names.join());
});

t.test('the user is told of a placeholder that went out in a query', async (t) => {
  const { world, url } = await worldWithHost(t, (request, response) => response.writeHead(401).end(request.url));
  t.match((await world.inGuest(`curl -sS "${url}/?key=$KEY"`)).stdout, /^\/\?key=fake_value_/);
  t.match(world.daemon.told().join(), /placeholder of KEY went to .* unreplaced.*--e(xpose|nv)/);
});

t.test('requests that are sent ahead share one connection to the host', async (t) => {
  let [connections, requests] = [0, 0];
  const { world, server, url } = await worldWithHost(t, (_, response) => response.end(`<${++requests}>`));
  server.on('connection', () => connections++);
  const { hostname, port, host } = new URL(url);
  const client = `const socket = tls.connect(${port}, '${hostname}');
    socket.write('GET / HTTP/1.1\\r\\nHost: ${host}\\r\\n\\r\\n'.repeat(5000));
    let seen = '';
    socket.on('data', (chunk) => (seen = seen.slice(-9) + chunk).includes('<5000>') && process.exit(7));`;
  t.equal((await world.inGuest(`node -e "${client}"`)).exitCode, 7);
  t.strictSame({ connections, requests }, { connections: 1, requests: 5000 });
});

t.test('a handshake with the host ends when its request is given up', async (t) => {
  const world = await makeQuickWorld(t);
  let [seen, open] = [0, 0];
  const silent = createTcpServer((socket) => {
    seen++;
    open++;
    socket.on('error', () => {}).on('close', () => open--);
    socket.resume();
  });
  const at = `${FAR}:${await listen(t, silent, FAR)}`;
  world.configure({ secret: `KEY=${write(join(world.home, 'key'), VALUE)}@${at}` });
  const task = await world.liveTask(`for n in $(seq 20); do curl -sm 3 https://${at} & done; wait`);
  await until('the handshakes have ended', () => open === 0, 20_000);
  t.ok(seen > 0, `${seen} were begun`);
  await task.finish();
});
