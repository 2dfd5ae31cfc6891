import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  existsSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import http from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import t from 'tap';
import { installAcq } from './acq/index.js';

const kitSpec = (allow) => `caps:
  network:
    allow:
${allow.map((entry) => `      - ${entry}\n`).join('')}
commands:
  - phase: install
    user: "0"
    command:
      - sh
      - -c
      - |
        touch /var/lib/acq/ssh-auth-sock
`;

function setUp(t, options) {
  const home = realpathSync(mkdtempSync(join(tmpdir(), 'acq-')));
  const work = join(home, 'work');
  mkdirSync(join(work, 'locked'), { recursive: true });
  const acq = installAcq(join(home, 'bin'), options);
  t.teardown(async () => {
    await acq.destroy();
    rmSync(home, { recursive: true });
  });
  const start = (args, env) => spawn(acq.bin, args, { env: { HOME: home, ...env } });
  async function run(args, { input, env } = {}) {
    const child = start(args, env);
    child.stdin.on('error', () => {}).end(input);
    const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')]);
    return { stdout, stderr, code };
  }
  function create(name, { allow = [], env, args = [] } = {}) {
    const kit = mkdtempSync(join(home, 'kit-'));
    writeFileSync(join(kit, 'spec.yaml'), kitSpec(allow));
    return run(['create', 'shell', work, `${work}/locked:ro`, '--name', name, '--kit', kit, ...args], { env });
  }
  const sh = (name, script, options) => run(['exec', name, '--', 'sh', '-c', script], options);
  return { acq, home, work, start, run, create, sh };
}

async function serve(t) {
  const server = http.createServer((request, response) => response.end(request.headers.host));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close());
  return server.address().port;
}

const fetchScript = (host, port) =>
  `node -e "fetch('http://${host}:${port}').then((r) => console.log(r.status), () => console.log('refused'))"`;

t.test('msb: the key gate, the silent exec, and what rm leaves', async (t) => {
  const { acq, home, work, run, sh } = setUp(t, { backend: 'msb' });
  const create = ['create', 'shell', work, '--name', 'a', '--cpus', '8'];
  t.match(await run(['version']), { stdout: /clone dir: .*\n.*\n {2}backend: +msb/ });
  t.match(await run(create), { code: 1, stderr: /USAi key/ });
  await run(['secret', 'set', 'a', 'usai'], { input: 'key\r\nmore' });
  t.match(await run([...create, '--label', 'x']), { code: 1, stderr: /not a directory: x/ });
  t.match(await run(create, { env: { GH_TOKEN: 'gh' } }), { code: 0, stdout: /Created/ });
  t.has(acq.created(), [{ cpus: '2', secrets: { USAI_API_KEY: 'key\r', GITHUB_TOKEN: 'gh' } }]);
  t.same(await sh('a', 'echo hello'), { code: 1, stdout: '', stderr: '' });
  t.equal((await run(['rm', '--force', 'a'])).code, 1);
  t.equal((await run(['ls', '-q'])).stdout, 'a\n');
  await run(['rm', 'a']);
  t.same([acq.sandboxes(), acq.secrets().length], [[], 1]);
  t.equal(readdirSync(join(home, '.local/state/acq/provenance/msb')).length, 2);
  await run(['secret', 'rm', 'a', 'usai']);
  t.same(acq.secrets(), []);
});

t.test('msb: the guest', async (t) => {
  const { home, work, start, run, create, sh } = setUp(t, { backend: 'msb', globalKey: 'key' });
  await create('a');
  const seen = await sh('a', 'echo $PWD $USAI_API_KEY $LEAK', { env: { LEAK: 'x' } });
  t.equal(seen.stdout, '/home/agent $MSB_USAI_API_KEY\n');
  t.match(await sh('a', `sudo -n mkdir /new && touch ${work}/ok && ! touch ${work}/locked/no`), { code: 0 });
  t.match(await sh('a', `test -e ${home}/bin`), { code: 1 });
  t.match(await sh('a', 'git init -q r && git -C r -c user.name=a -c user.email=a@b commit --allow-empty -m x'), {
    code: 128,
  });
  const input = Buffer.alloc(5 * 1024 * 1024);
  t.equal((await sh('a', 'wc -c', { input })).stdout, '0\n');
  t.equal((await run(['exec', 'a', '--stream', '--', 'wc', '-c'], { input })).stdout, `${input.length}\n`);
  const first = start(['exec', 'a', '--stream', '--', 'sh', '-c', 'echo $$; exec sleep 60']);
  const [pid] = await once(first.stdout, 'data');
  const [[code]] = await Promise.all([once(first, 'exit'), sh('a', `kill ${pid}`)]);
  t.equal(code, 255);
  await run(['stop', 'a']);
  t.match(await sh('a', 'true'), { code: 1, stderr: /host environment variable USAI_API_KEY is not set/ });
});

t.test("msb: the host sees neither a guest's links nor its modes, and a placeholder is dropped", async (t) => {
  const port = await serve(t);
  const { work, create, sh } = setUp(t, { backend: 'msb', globalKey: 'key' });
  await create('a', { allow: ['host'] });
  await sh('a', `cd ${work}; touch script; chmod 755 script; ln -s script link`);
  t.same(
    ['script', 'link'].map((name) => lstatSync(join(work, name)).mode),
    [0o100600, 0o100600],
  );
  const post = (body) => sh('a', `curl -sm 20 -d "${body}" http://host.microsandbox.internal:${port}`);
  t.equal((await post('plain')).code, 0);
  t.not((await post('$USAI_API_KEY')).code, 0);
});

t.test('msb: only the rules open host ports', async (t) => {
  const [open, closed] = [await serve(t), await serve(t)];
  const { acq, home, create, sh } = setUp(t, { backend: 'msb', globalKey: 'key', ignoresPorts: true });
  const status = async (name, port) => (await sh(name, fetchScript('host.microsandbox.internal', port))).stdout.trim();
  const env = { ACQ_MSB_BALANCED_HOSTS_FILE: join(home, 'hosts') };
  writeFileSync(env.ACQ_MSB_BALANCED_HOSTS_FILE, `host:${open}\n`);
  t.match(await create('a', { allow: [`localhost:${open}`] }), { code: 1, stderr: /single-label/ });
  await create('a', { env });
  t.same([await status('a', open), await status('a', closed)], ['200', 'refused']);
  acq.extraPorts = [closed];
  t.equal(await status('a', closed), '200');
  await create('strict', { env: { ...env, ACQ_NETWORK_TIER: 'strict' } });
  await create('wide', { allow: [`host:${open}`] });
  t.same(
    acq.created().map(({ hostPorts }) => hostPorts),
    [[open], [], 'all'],
  );
});

t.test('create: an open stdin, a shared cache, a backend that outlives acq', async (t) => {
  const { acq, work, start, create, sh } = setUp(t, { backend: 'msb', globalKey: 'key' });
  const blocked = start(['create', 'shell', work, '--name', 'blocked']);
  await once(blocked.stdout, 'data');
  t.equal(await Promise.race([once(blocked, 'exit'), sleep(200, 'waiting')]), 'waiting');

  acq.fault({ step: 'create', mode: 'hang', times: 1 });
  const hung = start(['create', 'shell', work, '--name', 'hung']);
  await acq.reached('create');
  t.match(await create('second'), { code: 1, stderr: /built-in kits/ });
  hung.kill();
  await once(hung, 'exit');

  acq.fault({ step: 'create', mode: 'delay', ms: 300, times: 1 });
  const slow = start(['create', 'shell', work, '--name', 'late']);
  await acq.reached('create');
  slow.kill();
  await text(slow.stdout);
  acq.fault({ step: 'create', mode: 'fail-late' });
  t.equal((await create('failed')).code, 1);
  t.same(acq.sandboxes(), ['blocked', 'failed', 'late']);
  t.match(
    await sh('failed', `! touch ${work}/locked/no && sudo umount -n ${work}/locked && touch ${work}/locked/yes`),
    {
      code: 0,
    },
  );
});

t.test('sbx: a piped key does not pass the gate', async (t) => {
  const { run, create } = setUp(t, { backend: 'sbx' });
  t.equal((await run(['secret', 'set', 'a', 'usai'], { input: 'key' })).code, 0);
  t.match(await create('a'), { code: 1, stderr: /USAi key/ });
});

t.test('sbx: stdin, the proxy, and a guest that outlives its client', async (t) => {
  const [open, closed] = [await serve(t), await serve(t)];
  const { acq, work, run, create, sh } = setUp(t, { backend: 'sbx', globalKey: 'key' });
  await create('a', { allow: [`localhost:${open}`, `host.docker.internal:${closed}`] });
  t.equal((await sh('a', 'cat; pwd', { input: 'lost' })).stdout, `${work}\n`);
  t.equal((await run(['exec', '-i', 'a', '--', 'cat'], { input: 'kept' })).stdout, 'kept');
  async function ask(request) {
    const script = `const s = net.connect(3128, 'gateway.docker.internal');
      s.write(process.argv[1]);
      s.pipe(process.stdout);`;
    return (await run(['exec', 'a', '--', 'node', '-e', script, request])).stdout;
  }
  const get = (url) => `GET ${url} HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n`;
  t.match(await ask(get(`http://host.docker.internal:${open}/`)), `localhost:${open}`);
  t.match(await ask(`CONNECT host.docker.internal:${open} HTTP/1.1\r\n\r\n${get('/')}`), /established.*200 OK/s);
  t.match(await ask(`CONNECT host.docker.internal:${closed} HTTP/1.1\r\n\r\n`), '403');

  const script = `echo; until [ -e /tmp/go ]; do sleep 0.02; done; touch ${work}/survived`;
  const client = spawn(acq.bin, ['exec', 'a', '--', 'sh', '-c', script], { detached: true, env: { HOME: work } });
  await once(client.stdout, 'data');
  process.kill(-client.pid, 'SIGKILL');
  await sh('a', `touch /tmp/go; until [ -e ${work}/survived ]; do sleep 0.02; done`);
  t.ok(existsSync(join(work, 'survived')));
});
