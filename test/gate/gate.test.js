import { lookup } from 'node:dns/promises';
import { readFileSync } from 'node:fs';
import { createSecureServer } from 'node:http2';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import t from 'tap';
import { makeBoxWorld } from '../box/support.js';
import { listen } from '../stand-ins/daemon.js';
import { startUsai } from '../stand-ins/usai.js';
import { printed } from '../support/wait.js';
import { KEY, makeWorld, write } from '../support/world.js';
import { connections, FAR, serve } from './support.js';

t.test(
  'a denial is a 403 with the line that allows it, which works in the live task and can be taken back',
  async (t) => {
    const world = await makeWorld(t, { usesProxy: true });
    const [far, near] = [`${FAR}:${await serve(t)}`, `localhost:${await serve(t, '127.0.0.1')}`];
    const rest = `curl -s ${far}; curl -s --retry 9 --retry-connrefused ${near}`;
    const task = await world.liveTask(`curl -s ${far}; curl -sip --suppress-connect-headers ${far} || true`, { rest });
    for (const host of [far, near])
      t.equal((await world.cli(['allow', host])).stdout, `allowed ${host}  every repository`);
    const line = `no rule allows it.*agor-sandbox allow ${far}`;
    t.match(
      (await task.finish()).stdout,
      new RegExp(`^agor-sandbox: .*${line}\\nHTTP/1.1 403 .*${line}.*running\\nserved\\nserved$`, 's'),
    );
    const port = Number(far.split(':')[1]);
    t.match(
      (await connections(world)).filter(({ host }) => host === FAR),
      [
        { time: /^\d{4}-/, port, verdict: 'denied', rule: null, sent: 0 },
        { verdict: 'denied' },
        { verdict: 'allowed', rule: far, sent: /^[1-9]/, received: /^[1-9]/ },
      ],
    );
    t.equal((await world.inGuest(`curl -s ${far}`)).stdout, 'served', 'a later task has it too');
    await world.cli(['allow', '--remove', far]);
    t.match((await world.inGuest(`curl -fsp ${far} || echo closed`)).stdout, 'closed');
    t.match(await connections(world, '--all', '--denied'), { length: 1, 0: { port, count: 3 } });
    t.same(JSON.parse((await world.cli(['allow', '--json'])).stdout), { rules: [{ host: near, repo: null }] });
  },
);

t.test('a rule for one repository opens nothing in another, and reaches acq too', async (t) => {
  const world = await makeWorld(t, { backend: 'msb' });
  const other = world.makeRepo(join(world.dataHome, 'worktrees/acme/other/main'));
  await world.cli(['allow', 'Example.test', '--repo', 'acme/app']);
  t.ok((await world.plan()).allow.includes('example.test'));
  t.notOk((await world.plan(world.payload({ cwd: other }))).allow.includes('example.test'));
  for (const [args, exitCode, stderr] of [
    [['https://example.test/'], 2, /no scheme/],
    [['localhost'], 5, /every port/],
    [['127.1'], 5, /127.0.0.1 would open every port/],
    [['example.test', '--remove'], 4, /no rule for example.test in every/],
    [['npm', '--repo', 'acme/typo'], 0, /no repository acme\/typo/],
  ]) {
    t.match(await world.cli(['allow', ...args]), { exitCode, stderr });
  }
});

t.test('an address has one spelling in the plan, and a stored rule is found by any', async (t) => {
  const world = await makeWorld(t, { backend: 'msb' });
  const rules = [{ host: '[2001:db8:0::01]:443' }, { host: '127.1' }];
  write(join(world.stateDir, 'allow.json'), JSON.stringify({ version: 1, rules }));
  t.ok((await world.plan(world.payload(), ['--allow', '0xcb.0.113.9:443'])).allow.includes('203.0.113.9:443'));
  await world.cli(['allow', '--remove', '127.1']);
  t.match(await world.cli(['allow', '--remove', '[2001:DB8::1]:443', '--json']), { stdout: /"rules": ?\[\]/ });
});

t.test("allow and net use the state folder of Agor's template", async (t) => {
  const world = await makeWorld(t);
  const [far, args] = [`${FAR}:${await serve(t)}`, ['--state-dir', join(world.root, 'elsewhere')]];
  await world.cli(['init', '--write', ...args]);
  await world.cli(['allow', far]);
  t.equal((await world.inGuest(`curl -s ${far}`, {}, args)).stdout, 'served');
  t.match((await connections(world)).at(-1), { rule: far });
});

t.test("net follows a task and finds a box, and shows no secret of a guest's making", async (t) => {
  const world = await makeBoxWorld(t, { isQuick: false });
  const script = 'echo running; until test -e go; do sleep 0.05; done; curl -s $MY_TOKEN.example.test';
  const running = world.launch(world.payload({ script }, { env: { MY_TOKEN: 'A-Secret-Value' } }));
  await printed(running, 'running');
  const following = world.cli(['net', '--follow', '--denied']);
  write(join(world.worktree, 'go'), '');
  t.match((await following).stdout, /^\S+ {2}denied +\[redacted\].example.test:80 /);
  await running;
  await world.create('--label', 'mine');
  await world.sh('mine', 'curl -s box.example.test');
  t.match(await connections(world, 'mine'), [{ host: 'box.example.test', verdict: 'denied' }]);
});

t.test('an allowed name is no way to this host, unless a rule names the address', async (t) => {
  const world = await makeWorld(t);
  const port = await serve(t, '0.0.0.0');
  const script = `curl -s http://${hostname()}:${port}`;
  const named = ['--allow', `${hostname()}:${port}`];
  const denied = (await world.inGuest(script, {}, named)).stdout;
  const [, address] = /which is this host .* allow (\S+)$/.exec(denied);
  t.match((await world.cli(['net', '--denied'])).stdout, `agor-sandbox allow ${address}"`);
  t.equal((await world.inGuest(script, {}, [...named, '--allow', address])).stdout, 'served');
});

t.test(
  "a program that takes no proxy reaches the host by its allowed name, and the guest's own server too",
  async (t) => {
    const world = await makeWorld(t);
    const port = await serve(t, '0.0.0.0');
    const { address } = await lookup(hostname(), 4);
    const script = `curl -sS --noproxy '*' -w '%{remote_ip}\\n' ${hostname()}:${port}
    node -e "const own = http.createServer((_, response) => response.end('own')).listen(0, async () => {
      for (const port of [${port}, own.address().port])
        console.log((await (await fetch('http://${hostname()}:' + port)).text()).trim());
      process.exit() })"`;
    const rules = [hostname(), address].flatMap((host) => ['--allow', `${host}:${port}`]);
    const { stdout, stderr } = await world.inGuest(script, {}, rules);
    // Where the name is 127.0.0.1 on the host, that address has a forward too, which would hide a fault.
    t.match(stdout, /^served\n127\.77\.[\d.]+\nserved\nown$/, stderr);
  },
);

t.test('the guest trusts what the host trusts, and a large HTTP/2 upload arrives whole', async (t) => {
  const world = await makeWorld(t);
  await startUsai(t, world, KEY);
  const [cert, key] = ['usai.crt', 'usai.key'].map((name) => readFileSync(join(world.root, name)));
  const server = createSecureServer({ cert, key, allowHTTP1: true }, async (request, response) => {
    response.end(`${request.httpVersion} ${(await buffer(request)).length}\n`);
  });
  const host = `${FAR}:${await listen(t, server, FAR)}`;
  const script = `head -c 32M /dev/zero | curl -sS --data-binary @- https://${host}
    node -e "fetch('https://${host}').then((reply) => console.log(reply.status))"`;
  for (const key of ['--usai-secret', '--no-usai-secret']) {
    t.match(await world.inGuest(script, {}, ['--allow', host, key]), { stdout: '2.0 33554432\n200' });
  }
});
