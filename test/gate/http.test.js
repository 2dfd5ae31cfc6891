import { existsSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTcpServer } from 'node:net';
import { join } from 'node:path';
import { createServer as createTlsServer } from 'node:tls';
import { execa } from 'execa';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { makeTls } from '../stand-ins/usai.js';
import { usualOrFull } from '../support/breadth.js';
import { until } from '../support/wait.js';
import { makeWorld, write } from '../support/world.js';
import { FAR } from './support.js';

const LARGE = 'a'.repeat(40_000);
const HEADS = {
  '/login': '401 Log In First\r\nWWW-Authenticate: Negotiate\r\nWWW-Authenticate: Basic realm="x"\r\nContent-Length: 0',
  '/moved': '302 Found\r\nLocation: /café\r\nContent-Length: 0',
  '/download': '200 OK\r\nContent-Length: 0\r\nContent-Disposition: attachment; filename="résumé 日本.pdf"',
  '/empty': '200 OK\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n0',
  '/large': `200 OK\r\nContent-Security-Policy: ${LARGE}\r\nContent-Length: 0`,
};

/** Speaks HTTP by hand, so that no library tidies it. Any other path gets its request's own head as the body. */
function answerByHand(socket) {
  let [received, answered] = [Buffer.alloc(0), 0];
  socket.on('error', () => {});
  socket.on('data', (chunk) => {
    received = Buffer.concat([received, chunk]);
    if (!received.includes('\r\n\r\n')) return;
    const asked = received.toString().replace(/^Connection: .*\r\n/m, '');
    const asksToClose = received.includes('Connection: close');
    const path = asked.split(' ')[1];
    received = Buffer.alloc(0);
    if (path === '/once' && answered++ > 0) return void socket.destroy();
    if (path === '/unframed' && asksToClose) return void socket.end('HTTP/1.1 200 OK\r\n\r\nto the end');
    const echo = `200 OK\r\nContent-Length: ${Buffer.byteLength(asked)}\r\n\r\n${asked}`;
    socket.write(`HTTP/1.1 ${HEADS[path] ? `${HEADS[path]}\r\n\r\n` : echo}`);
  });
}

const conversation = (url) => `c() { curl -sS --suppress-connect-headers "$@" 2>&1; }
  c -i ${url}/login ${url}/moved ${url}/large
  c ${url}/empty
  c ${url}/unframed -H 'Connection: close' -d body
  c -i ${url}/download | sort
  c ${url}/echo -H 'SOAPAction: ünï' -H 'Host: site.example.test' -H 'Cookie: ${LARGE}'
  c ${url}/once ${url}/once`;

/** Without the two headers that any proxy adds, and the one by which the gate asks for what it can mask. */
const comparable = ({ stdout }) =>
  stdout.replace(/^(Date|Connection|accept-encoding): .*\r\n/gm, '').replaceAll(LARGE, '…');

for (const [backend, scheme] of [
  ['local', 'http'],
  ['local', 'https'],
  ['msb', 'http'],
]) {
  t.test(`${backend}: ${scheme} that the gate reads comes out as it does with no sandbox`, async (t) => {
    const world = await makeWorld(t, { backend, usesProxy: true });
    const isOpened = scheme === 'https';
    const server = isOpened ? createTlsServer(await makeTls(world), answerByHand) : createTcpServer(answerByHand);
    const at = `${FAR}:${await listen(t, server, FAR)}`;
    const args = isOpened ? ['--secret', `K=${write(join(world.home, 'key'), 'a-real-value')}@${at}`] : ['--allow', at];
    const script = write(join(world.worktree, 'talk.sh'), conversation(`${scheme}://${at}`));
    const env = { PATH: process.env.PATH, CURL_CA_BUNDLE: world.env.NODE_EXTRA_CA_CERTS };
    const outside = comparable(await execa('sh', [script], { env, extendEnv: false }));
    t.match(outside, /Log In First.*café.*résumé.*SOAPAction: ünï.*GET \/once.*GET \/once/s);
    t.equal(comparable(await world.inGuest('sh talk.sh', {}, args)), outside);
  });
}

t.test('a request whose program left while the gate was connecting is not sent', async (t) => {
  const world = await makeWorld(t, { usesProxy: true });
  const seen = [];
  const secure = createTlsServer(await makeTls(world), (socket) =>
    socket.on('error', () => {}).on('data', (chunk) => seen.push(`${chunk}`)),
  );
  const slow = createTcpServer({ pauseOnConnect: true }, async (socket) => {
    write(join(world.worktree, 'dialled'), '');
    await until('the program has left', () => existsSync(join(world.worktree, 'left')));
    socket.on('close', () => write(join(world.worktree, 'closed'), ''));
    secure.emit('connection', socket);
  });
  const at = `${FAR}:${await listen(t, slow, FAR)}`;
  const script = `await() { timeout 30 sh -c "until test -e $1; do sleep 0.02; done" && echo $1; }
    curl -s --request-target https://${at}/ http://${at} & await dialled; kill $!; wait
    curl -so left http://${FAR}:9; await closed`;
  t.equal((await world.inGuest(script, {}, ['--allow', at])).stdout, 'dialled\nclosed');
  t.same(seen, []);
});

t.test('a request that the gate cannot read is refused with the fix', async (t) => {
  const world = await makeWorld(t, { usesProxy: true });
  const script = `curl -s 'http://example.test/?q=é'; curl -s example.test -X ODD
    curl -s example.test -H "Cookie: $(head -c 70000 /dev/zero | tr '\\0' a)"`;
  t.match((await world.inGuest(script)).stdout, /^(agor-sandbox: the gate cannot read this request.* %XX.*\n?){3}$/);
});

for (const backend of usualOrFull(['local'], ['local', 'msb'])) {
  t.test(`${backend}: a short message that ends at once arrives as it was written`, async (t) => {
    const world = await makeWorld(t, { backend, usesProxy: true });
    const at = `${FAR}:${await listen(t, upgradingServer(), FAR)}`;
    await world.cli(['allow', at]);
    const script = `curl -0 -si http://${FAR}:9 | head -c 12; curl -s -d body $(seq -f 'http://${at}/%g' 100)
      curl -0 -s --raw -m 30 -d old http://${at}`;
    t.equal((await world.inGuest(script)).stdout, `HTTP/1.1 403${'body'.repeat(100)}old`);
  });
}

/** Agrees to a WebSocket at /ws, and then echoes. Any other request gets its own body back. */
function upgradingServer() {
  return createServer((request, response) => request.pipe(response)).on('upgrade', ({ url, headers }, socket) => {
    if (url !== '/ws') return void socket.end('HTTP/1.1 404 Not Found\r\nContent-Length: 5\r\n\r\nnone\n');
    socket.write(
      `HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: ${headers.upgrade}\r\n\r\nhello `,
    );
    socket.once('data', (frame) => socket.end(frame));
  });
}

/** Asks the proxy for a WebSocket with no CONNECT, as aiohttp does. */
const WEBSOCKET = `const { hostname: host, port } = new URL(process.env.HTTP_PROXY);
  const headers = { connection: 'Upgrade', upgrade: 'websocket' };
  require('node:http').get({ host, port, path: process.argv[2], headers })
    .on('response', (answer) => { process.stdout.write(answer.statusCode + ' '); answer.pipe(process.stdout); })
    .on('upgrade', (_, socket, head) => { socket.unshift(head); socket.write('frame\\n'); socket.pipe(process.stdout); });`;

for (const backend of ['local', 'msb']) {
  t.test(`${backend}: a plain WebSocket passes, and an offer of h2c loses no body`, async (t) => {
    const world = await makeWorld(t, { backend, usesProxy: true });
    const at = `${FAR}:${await listen(t, upgradingServer(), FAR)}`;
    write(join(world.worktree, 'ws.cjs'), WEBSOCKET);
    const h2c = `curl -sS -H 'Connection: Upgrade' -H 'Upgrade: h2c' http://${at} --data-binary @-`;
    const script = `for url in http://${at}/ws ws://${at}/ws http://${at}/other http://${FAR}:9/ws; do node ws.cjs $url; done
      head -c 300000 /dev/zero | ${h2c} | wc -c; echo chunks | ${h2c} -H 'Transfer-Encoding: chunked'`;
    t.match((await world.inGuest(script, {}, ['--allow', at])).stdout.split('\n'), [
      'hello frame',
      'hello frame',
      '404 none',
      new RegExp(`^403 .*agor-sandbox allow ${FAR}:9$`),
      '300000',
      'chunks',
    ]);
  });
}
