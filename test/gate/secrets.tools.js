import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import t from 'tap';
import { makeBoxWorld } from '../box/support.js';
import { need } from '../services/support.js';
import { listen } from '../stand-ins/daemon.js';
import { makeTls } from '../stand-ins/usai.js';
import { usualOrFull } from '../support/breadth.js';
import { holds } from '../support/seeded.js';
import { importSource } from '../support/source.js';
import { BACKENDS, DRIVERS, makeWorld, read, tokenFor, write } from '../support/world.js';
import { FAR } from './support.js';

const { maskStream } = await importSource('gate/opened/mask.ts');
const { SYSTEM_STORES } = await importSource('protocol/job.ts');

const VALUE = 'the-real-value-91c2';

/** Records each request's credentials, and says them back. */
async function startEcho(t, world, host = FAR) {
  const seen = [];
  const tls = await makeTls(world);
  const server = createServer(tls, async (request, response) => {
    const { authorization, 'x-api-key': apiKey, 'x-goog-api-key': googleKey, 'x-other': other } = request.headers;
    const body = await buffer(request);
    const said = [request.url, authorization, apiKey, googleKey, other, body.length > 999 ? body.length : body]
      .filter((part) => part?.toString())
      .join(' ');
    seen.push(said);
    const isZipped = request.url === '/zipped' && request.headers['accept-encoding']?.includes('gzip');
    if (isZipped) response.writeHead(200, { 'content-encoding': 'gzip' }).end(gzipSync(`${said}\n`));
    else response.writeHead(200, { 'x-said': said }).end(`${said}\n`);
  });
  server.on('upgrade', ({ headers }, socket) => {
    seen.push(`upgrade ${headers.authorization}`);
    socket.write('HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nearly ');
    socket.once('data', (frame) => socket.end(frame));
  });
  const at = `${host}:${await listen(t, server, host)}`;
  return { seen, tls, at, url: `https://${at}` };
}

for (const backend of usualOrFull(DRIVERS, BACKENDS)) {
  t.test(`${backend}: the value goes into requests to its hosts, and is nowhere that the guest can read`, async (t) => {
    const world = await makeWorld(t, { backend });
    const echo = await startEcho(t, world, backend === 'sbx' ? 'localhost' : FAR);
    write(join(world.home, 'keys/user-1'), `\uFEFF${VALUE}\r\n`);
    world.configure({ secret: `API_KEY=~/keys/{user}@${echo.at}` });
    const script = `curl -sSi ${echo.url}/a -H "Authorization: Bearer $API_KEY"; curl -sS --compressed ${echo.url}/zipped -H 'x-api-key: agor-sandbox'
      env; cat /proc/*/environ /proc/*/cmdline; grep -rs 'the-real-va[l]' ~ /tmp /run /etc /var/tmp . $XDG_DATA_HOME/..`;
    const { stdout, stderr } = await world.launch(world.payload({ script }, { env: { API_KEY: 'saved' } }));
    t.same(echo.seen, [`/a Bearer ${VALUE}`, `/zipped ${VALUE}`], stderr);
    t.match(stdout, /x-said: \/a Bearer \*{19}.*\/zipped \*{19}\n.*API_KEY=fake_value_/s);
    t.notMatch(stdout + (await world.cli(['logs'])).stdout + JSON.stringify(await world.plan()), VALUE);
    const other = world.payload({}, { sessionToken: tokenFor('user-2') });
    t.match(await world.launch(other), { exitCode: 3, stderr: /secret API_KEY, .*keys\/user-2, does not exist/ });
  });
}

t.test('it goes only into credential headers, over verified TLS, for a bound Host', async (t) => {
  const world = await makeWorld(t);
  const untrusted = await startEcho(t, world);
  // Each call makes a new certificate, and only the last is trusted.
  const echo = await startEcho(t, world);
  const file = write(join(world.home, 'key'), VALUE);
  world.configure({ secret: `K=${file}@${echo.at},${untrusted.at}` });
  const upgrade = `node -e "https.get('${echo.url}', { headers: { connection: 'Upgrade', upgrade: 'websocket', authorization: 'Bearer ' + process.env.K } })
    .on('upgrade', (_, socket, head) => { process.stdout.write(head); socket.write('frame'); socket.pipe(process.stdout) })"`;
  const script = `c() { path=$1; shift; curl -sS -o /dev/null -w '%{http_code} ' "${echo.url}$path" "$@"; }
    c /basic -u "me:$K"; c /user -u "$K:"; c /google -H "x-goog-api-key: $K"; c "/query?$K" -H "x-other: $K" -d "$K"
    c /host -H "Host: other.example.test" -H "x-api-key: $K"; c /trace -X TRACE -H "x-api-key: $K"
    head -c 30M /dev/zero | c /big -H "x-api-key: $K" -T -
    curl -so /dev/null -w '%{http_code} ' ${untrusted.url} -H "x-api-key: $K"; ${upgrade}; echo " $K"`;
  const { stdout } = await world.inGuest(script);
  const placeholder = stdout.split(' ').at(-1);
  t.equal(stdout, `200 200 200 200 200 400 200 502 early frame ${placeholder}`);
  t.same(echo.seen, [
    `/basic Basic ${btoa(`me:${VALUE}`)}`,
    `/user Basic ${btoa(`${VALUE}:`)}`,
    `/google ${VALUE}`,
    `/query?${placeholder} ${placeholder} ${placeholder}`,
    `/host ${placeholder}`,
    `/big ${VALUE} ${30 * 1024 * 1024}`,
    `upgrade Bearer ${VALUE}`,
  ]);
  t.same(untrusted.seen, []);
  t.match(await world.tryGuest('true', {}, ['--mount', `${file}:ro`]), { exitCode: 5, stderr: /file of the secret K/ });
  t.match(await world.tryGuest('true', {}, ['--secret', 'K=hunter2']), {
    exitCode: 2,
    stderr: /must be NAME=FILE@HOST.*"K=…"/,
  });
});

/** Sends the proxy an https:// URL with no tunnel, as axios 1.7 does. */
const UNTUNNELLED = `const { hostname: host, port } = new URL(process.env.HTTPS_PROXY), path = process.argv[2];
  const headers = { host: process.argv[3] ?? new URL(path).host, 'x-api-key': process.env.K };
  require('node:http').get({ host, port, path, headers }, (answer) => console.log(answer.resume().statusCode));`;

for (const backend of ['local', 'msb']) {
  t.test(`${backend}: a whole URL is served under the same rules, with a tunnel or without`, async (t) => {
    const world = await makeWorld(t, { backend, usesProxy: true });
    const [untrusted, echo] = [await startEcho(t, world), await startEcho(t, world)];
    const { port } = new URL(echo.url);
    const plain = `localhost:${await listen(
      t,
      createServer(echo.tls, (_, response) => response.writeHead(202).end()),
    )}`;
    world.configure({
      secret: `K=${write(join(world.home, 'key'), VALUE)}@${echo.at}`,
      allow: `${plain},${untrusted.at}`,
    });
    write(join(world.worktree, 'get.cjs'), UNTUNNELLED);
    const whole = (url) =>
      `curl -so /dev/null -w '%{http_code}\\n' ${echo.url} -H "x-api-key: $K" --request-target ${url}`;
    const script = `node get.cjs ${echo.url}/bare; node get.cjs ${echo.url}/other other.example.test; node get.cjs https://${plain}
      node get.cjs ${untrusted.url}; node get.cjs https://127.0.0.2:9; ${whole(`${echo.url}/whole`)}; ${whole(`https://other.example.test:${port}/`)}`;
    t.equal((await world.inGuest(script)).stdout.replaceAll('\n', ' '), '200 400 202 502 403 200 400');
    t.same([echo.seen, untrusted.seen], [[`/bare ${VALUE}`, `/whole ${VALUE}`], []]);
  });
}

t.test('a wss:// request with no tunnel gets its secret too', async (t) => {
  const world = await makeWorld(t, { usesProxy: true });
  const echo = await startEcho(t, world);
  world.configure({ secret: `K=${write(join(world.home, 'key'), VALUE)}@${echo.at}` });
  const client = `const { hostname: host, port } = new URL(process.env.HTTPS_PROXY);
    const headers = { host: '${echo.at}', connection: 'Upgrade', upgrade: 'websocket', authorization: 'Bearer ' + process.env.K };
    http.get({ host, port, path: 'wss://${echo.at}/', headers })
      .on('upgrade', (_, socket, head) => { socket.unshift(head); socket.write('frame'); socket.pipe(process.stdout) })`;
  t.equal((await world.inGuest(`node -e "${client}"`)).stdout, 'early frame');
  t.same(echo.seen, [`upgrade Bearer ${VALUE}`]);
});

t.test('npm trusts the gate though an npmrc names a file of authorities', async (t) => {
  const world = await makeWorld(t);
  const echo = await startEcho(t, world, 'localhost');
  world.configure({ secret: `K=${write(join(world.home, 'key'), VALUE)}@${echo.at}` });
  write(join(world.worktree, 'own.pem'), read(world.env.NODE_EXTRA_CA_CERTS));
  write(join(world.worktree, '.npmrc'), `cafile = "own.pem"\r\n//${echo.at}/:_authToken=\${K}\r\n`);
  write(join(world.worktree, 'package.json'), '{}');
  const { stderr } = await world.inGuest(`npm view a --registry ${echo.url} --fetch-retries 0 --no-update-notifier`);
  t.same(echo.seen, [`/a Bearer ${VALUE}`], stderr);
});

t.test("a program that cannot take the gate's TLS is explained in the conversation", async (t) => {
  const world = await makeWorld(t);
  const echo = await startEcho(t, world);
  world.configure({ secret: `K=${write(join(world.home, 'key'), VALUE)}@${echo.at}` });
  const own = write(join(world.worktree, 'own.pem'), read(world.env.NODE_EXTRA_CA_CERTS));
  t.notMatch((await world.inGuest(`curl -s ${echo.url}`)).stderr, /a program/);
  const client = `openssl s_client -connect ${echo.at} </dev/null`;
  await world.inGuest(`${client} -verify_return_error -no-CApath -no-CAstore -CAfile ${own}; ${client} -alpn h2`);
  t.match(JSON.stringify(world.daemon.requests), /refused the gate's certificate.* put in K.*asked for HTTP\/2 alone/);
});

const JAVA_CLIENT = `class A { public static void main(String[] a) throws Exception {
  var c = new java.net.URL(a[0]).openConnection(); c.setRequestProperty("x-api-key", System.getenv("K")); c.getInputStream().read(); } }`;

t.test("Java's and Maven's options that a user saved in Agor add to those that lead to the gate", async (t) => {
  const world = await makeWorld(t, { usesProxy: true });
  const echo = await startEcho(t, world);
  world.configure({ secret: `K=${write(join(world.home, 'key'), VALUE)}@${echo.at}`, env: 'MAVEN_OPTS=-Xmx1g' });
  write(join(world.worktree, 'A.java'), JAVA_CLIENT);
  const saved = { JAVA_TOOL_OPTIONS: '-Xmx200m', MAVEN_OPTS: '-Xmx2g' };
  const script = `${need('java')} A.java ${echo.url}/java; echo "$MAVEN_OPTS"`;
  const env = { ...saved, AGOR_USER_ENV_KEYS: Object.keys(saved).join() };
  const { stdout, stderr } = await world.launch(world.payload({ script }, { env }));
  t.same(echo.seen, [`/java ${VALUE}`], stderr);
  t.match(stderr, /Picked up JAVA_TOOL_OPTIONS: .* -Xmx200m$/m);
  t.match(stdout, /^\S+useSystemProperties=true -Xmx2g$/);
});

t.test('in a box a changed file counts from the next request, and Python and Java trust the gate', async (t) => {
  const world = await makeBoxWorld(t, { isQuick: false });
  const echo = await startEcho(t, world);
  const file = write(join(world.home, 'key'), 'first-value');
  write(join(world.worktree, 'A.java'), JAVA_CLIENT);
  const { box_id: box } = await world.create('--secret', `K=${file}@${echo.at}`);
  const python = `import os, sys, time, http.client as h
c = h.HTTPSConnection('${echo.at}')
for turn in 1, 2:
  c.request('GET', '/python', headers={'x-api-key': os.environ['K']}); c.getresponse().read(); print('asked', flush=True); sys.stdin.readline()`;
  const running = world.box(['exec', box, '--', 'python3', '-c', python], { stdin: 'pipe' });
  running.stdout.once('data', () => write(file, 'second-value') && running.stdin.end('\n'));
  await running;
  await world.sh(box, `java A.java ${echo.url}/java`);
  t.same(echo.seen, ['/python first-value', '/python second-value', '/java second-value']);
});

t.test("wget and Perl's LWP trust the gate too", async (t) => {
  const world = await makeWorld(t);
  const echo = await startEcho(t, world);
  world.configure({ secret: `K=${write(join(world.home, 'key'), VALUE)}@${echo.at}` });
  const { stderr } = await world.inGuest(`${need('wget')} -O- --header "x-api-key: $K" ${echo.url}/wget
    ${need('lwp-request')} -H "x-api-key: $K" ${echo.url}/lwp`);
  t.same(echo.seen, [`/wget ${VALUE}`, `/lwp ${VALUE}`], stderr);
});

t.test("a program that reads only the system's store trusts the gate, and the host's store is as it was", async (t) => {
  const world = await makeWorld(t);
  const echo = await startEcho(t, world);
  const store = SYSTEM_STORES.find(existsSync);
  const before = read(store);
  world.configure({ secret: `K=${write(join(world.home, 'key'), VALUE)}@${echo.at}` });
  const { stdout, stderr } = await world.inGuest(`env -i curl -sS -o /dev/null -H "x-api-key: $K" ${echo.url}/bare
    echo planted >>${store}; grep -c BEGIN.CERT ${store}`);
  t.same(echo.seen, [`/bare ${VALUE}`], stderr);
  t.match(stderr, 'Read-only file system');
  t.equal(Number(stdout), before.match(/BEGIN CERT/g).length + 1);
  t.equal(read(store), before);
});

t.test("one command's own certificates do not change what another in the box trusts", async (t) => {
  const world = await makeBoxWorld(t, { isQuick: false });
  const own = write(join(world.worktree, 'own.pem'), (await makeTls(world)).cert);
  const { box_id: box } = await world.create('--secret', `K=${write(join(world.home, 'key'), VALUE)}@${FAR}:443`);
  const sums = 'cat "$SSL_CERT_FILE" "$NODE_EXTRA_CA_CERTS" $(echo "$JAVA_TOOL_OPTIONS" | cut -d\\" -f2) | cksum';
  const first = world.box(['exec', box, '--', 'sh', '-c', `${sums}; read _; ${sums}`], { stdin: 'pipe' });
  await once(first.stdout, 'data');
  const given = ['SSL_CERT_FILE', 'NODE_EXTRA_CA_CERTS'].flatMap((name) => ['-e', `${name}=${own}`]);
  const second = await world.box(['exec', box, ...given, '--', 'sh', '-c', sums]);
  first.stdin.end('\n');
  const [before, after] = (await first).stdout.split('\n');
  t.equal(after, before);
  t.not(second.stdout, before);
  await world.sh(box, 'rm "$SSL_CERT_FILE"');
  t.match(await world.sh(box, sums), { stdout: before, stderr: /^$/ }, 'a deleted file is made again');
});

t.test("a bundle that the user names for one program stays trusted beside the gate's authority", async (t) => {
  const world = await makeWorld(t);
  const server = createServer(await makeTls(world), (_, response) => response.end('served'));
  const far = `${FAR}:${await listen(t, server, FAR)}`;
  const own = write(join(world.worktree, 'own.pem'), read(world.env.NODE_EXTRA_CA_CERTS));
  delete world.env.NODE_EXTRA_CA_CERTS;
  const curl = (...args) => world.inGuest(`curl -sS https://${far}`, {}, ['--allow', far, ...args]);
  t.match(await curl(), { stderr: /SSL certificate (problem|OpenSSL verify result)/ });
  t.match(await curl('--env', `CURL_CA_BUNDLE=${own}`), { stdout: 'served' });
});

t.test("a payload's known secrets become placeholders, open no host, and git pushes with one", async (t) => {
  const world = await makeWorld(t);
  const origin = join(world.root, 'origin.git');
  world.git(world.root, 'init', '-q', '--bare', origin);
  const server = createServer(await makeTls(world), async (request, response) => {
    if (request.headers.authorization !== `Basic ${btoa(`x-access-token:${VALUE}`)}`)
      return response.writeHead(401, { 'www-authenticate': 'Basic' }).end();
    const isStart = request.method === 'GET';
    const child = spawn('git', ['receive-pack', '--stateless-rpc', ...(isStart ? ['--advertise-refs'] : []), origin]);
    request.pipe(child.stdin);
    response.writeHead(200, {
      'content-type': `application/x-git-receive-pack-${isStart ? 'advertisement' : 'result'}`,
    });
    return response.end((isStart ? '001f# service=git-receive-pack\n0000' : '') + (await text(child.stdout)));
  });
  const host = `${FAR}:${await listen(t, server, FAR)}`;
  world.git(world.repo, 'remote', 'add', 'origin', `https://${host}/app.git`);
  const env = {
    GITHUB_TOKEN: VALUE,
    GEMINI_API_KEY: `${VALUE}-g`,
    OPENAI_API_KEY: `${VALUE}-o`,
    OPENAI_BASE_URL: 'http://a.example.test',
    ANTHROPIC_API_KEY: 'shown',
  };
  const script =
    'git push -q origin HEAD:main && echo pushed; echo $GITHUB_TOKEN $GEMINI_API_KEY $OPENAI_API_KEY $ANTHROPIC_API_KEY';
  const payload = world.payload({ script }, { env });
  t.match(await world.launch(payload), { stdout: /^fake_value_/, stderr: /Failed to connect/ });
  const { stdout } = await world.launch(payload, ['--allow', 'origin', '--expose', 'ANTHROPIC_API_KEY']);
  t.match(stdout, /^pushed\nfake_value_\w+ fake_value_\w+ fake_value_\w+ shown$/);
  t.equal(world.git(origin, 'log', '--format=%s', 'main'), 'first');

  const secret = `GITLAB_TOKEN=${write(join(world.home, 'gitlab'), VALUE)}@${host}`;
  await world.inGuest('git push -q origin HEAD:other', {}, ['--secret', secret]);
  t.equal(world.git(origin, 'branch', '--list', 'other'), '  other', "so does any secret for the origin's host");
});

t.test("msb: a payload's secret works on a host that acq's list opens, and on no other", async (t) => {
  const world = await makeWorld(t, { backend: 'msb' });
  const echo = await startEcho(t, world);
  const fields = { env: { ANTHROPIC_API_KEY: VALUE, ANTHROPIC_BASE_URL: echo.url } };
  const payload = world.payload({ script: `curl -s ${echo.url} -H "x-api-key: $ANTHROPIC_API_KEY"` }, fields);
  await world.launch(payload);
  t.same(echo.seen, []);
  await world.launch(payload, [], {
    env: { ACQ_MSB_BALANCED_HOSTS_FILE: write(join(world.home, 'hosts'), `${echo.at}\n`) },
  });
  t.same(echo.seen, [`/ ${VALUE}`]);
});

await holds(
  t,
  'a value is masked in an answer however that is cut up, and no other byte is',
  fc.asyncProperty(
    fc.array(fc.constantFrom(VALUE, 'the-', 't', ' ')),
    fc.integer({ min: 1, max: 30 }),
    async (parts, size) => {
      const whole = parts.join('');
      const chunks = whole.match(new RegExp(`.{1,${size}}`, 'g')) ?? [];
      return (
        (await text(Readable.from(chunks).pipe(maskStream([VALUE])))) ===
        whole.replaceAll(VALUE, '*'.repeat(VALUE.length))
      );
    },
  ),
);
