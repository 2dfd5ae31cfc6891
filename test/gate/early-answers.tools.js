import { createServer } from 'node:net';
import { join } from 'node:path';
import { createServer as createTlsServer } from 'node:tls';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { makeTls } from '../stand-ins/usai.js';
import { usualOrFull } from '../support/breadth.js';
import { until } from '../support/wait.js';
import { makeWorld, write } from '../support/world.js';
import { FAR } from './support.js';

const SIZE = 20_000_000;

/** Like twine and boto, it looks for an answer only once it has sent everything. */
const UPLOAD = `import sys, urllib.error, urllib.request
for url in sys.argv[1:]:
    try: answer = urllib.request.urlopen(url, bytes(${SIZE}), timeout=30)
    except urllib.error.HTTPError as error: answer = error
    print(answer.status, answer.read().decode().strip())`;

/** Sends to HOST:PORT until that fails, and then reads what came meanwhile. It goes by the proxy unless that is localhost. */
const SEND_THEN_READ = `import os, socket, sys, urllib.parse
for host, port in [target.split(':') for target in sys.argv[1:]] * 15:
    proxy = urllib.parse.urlsplit(os.environ['HTTP_PROXY'])
    near = socket.create_connection((host, port) if host == 'localhost' else (proxy.hostname, proxy.port))
    site = '' if host == 'localhost' else f'http://{host}:{port}'
    try:
        near.sendall(f'PUT {site}/reset HTTP/1.1\\r\\nHost: x\\r\\nTransfer-Encoding: chunked\\r\\n\\r\\n40000000\\r\\n'.encode())
        for _ in range(2**14): near.sendall(bytes(65536))
    except ConnectionError: print(near.recv(12).decode())`;

/** Through the proxy: a head whose body never comes, and then twenty requests at once. Prints the number of answers. */
const AHEAD = `import os, socket, sys, urllib.parse
proxy = urllib.parse.urlsplit(os.environ['HTTP_PROXY'])
for count, length in [(1, 5), (20, 0)]:
    near = socket.create_connection((proxy.hostname, proxy.port), 30)
    near.sendall(f'PUT http://{sys.argv[1]}/refuse HTTP/1.1\\r\\nHost: x\\r\\nContent-Length: {length}\\r\\n\\r\\n'.encode() * count)
    seen = b''
    while seen.count(b'early') < count: seen += near.recv(9999) or sys.exit('closed')
    print(seen.count(b' 401 '))`;

/** Answers as the path says, as soon as it has the head. `sizes` gets the size of each body that it has accepted. */
function answeringEarly(sizes) {
  const answer = (status, connection) =>
    `HTTP/1.1 ${status}\r\nConnection: ${connection}\r\nContent-Length: 5\r\n\r\nearly`;
  return (socket) =>
    socket
      .on('error', () => {})
      .on('end', () => socket.end())
      .once('data', (first) => {
        const [, habit, connection] = /^\S+ \/(\w+)\/?(\S*)/.exec(first.toString('latin1'));
        if (habit === 'reset') return socket.pause().write(answer('413 Too Large', 'close'), () => socket.destroy());
        if (habit === 'stall') return socket.pause().unref().write(answer('403 Forbidden', 'keep-alive'));
        if (habit === 'refuse') return socket.end(answer('401 Unauthorized', 'close'));
        let size = first.length - first.indexOf('\r\n\r\n') - 4;
        socket.on('data', (chunk) => {
          size += chunk.length;
        });
        socket.on('close', () => sizes.push(size)).write(answer('202 Accepted', connection));
      });
}

for (const backend of usualOrFull(['local'], ['local', 'msb'])) {
  t.test(`${backend}: a server may answer an upload before its end`, async (t) => {
    const world = await makeWorld(t, { backend, usesProxy: true });
    const [sizes, halves] = [[], { allowHalfOpen: true }];
    const serve = answeringEarly(sizes);
    const near = `localhost:${await listen(t, createServer(halves, serve))}`;
    const plain = `${FAR}:${await listen(t, createServer(halves, serve), FAR)}`;
    const opened = `${FAR}:${await listen(t, createTlsServer({ ...halves, ...(await makeTls(world)) }, serve), FAR)}`;
    const secret = `K=${write(join(world.home, 'key'), 'a-real-value')}@${opened}`;
    world.configure({ allow: `${near},${plain}`, secret });
    write(join(world.worktree, 'upload.py'), UPLOAD);
    write(join(world.worktree, 'send.py'), SEND_THEN_READ);
    write(join(world.worktree, 'ahead.py'), AHEAD);

    const paths = ['refuse', 'reset', 'stall', 'accept/close', 'accept/keep-alive'];
    const urls = [`http://${plain}`, `https://${opened}`].flatMap((site) => paths.map((path) => `${site}/${path}`));
    const uploaded = await world.inGuest(`python3 upload.py http://${FAR}:9 ${urls.join(' ')}`);
    const ends = ['401 early', '413 early', '403 early', '202 early', '202 early'];
    t.match(uploaded.stdout.split('\n'), [`agor-sandbox allow ${FAR}:9`, ...ends, ...ends]);
    const unread = `import urllib.request as r; r.urlopen('https://${opened}/accept/close', bytes(${SIZE})).close()`;
    await world.inGuest(`python3 -c "${unread}"`);
    await until('each accepted upload has ended', () => sizes.length === 5);
    t.same(sizes, Array(5).fill(SIZE), 'also one whose program closed with the answer unread');

    const reset = await world.inGuest(`python3 send.py ${near} ${plain}`);
    t.same(reset.stdout.split('\n'), Array(30).fill('HTTP/1.1 413'), 'a reset takes no answer with it');
    const ahead = await world.inGuest(`python3 ahead.py ${plain}`);
    t.equal(ahead.stdout, '1\n20');
    t.notMatch(uploaded.stderr + reset.stderr + ahead.stderr, /dropped|Warning/);
  });
}
