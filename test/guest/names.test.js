import { createServer } from 'node:net';
import { join } from 'node:path';
import t from 'tap';
import { makeBoxWorld } from '../box/support.js';
import { connections, serve, startProxy } from '../gate/support.js';
import { listen } from '../stand-ins/daemon.js';
import { doctorChecks } from '../support/doctor.js';
import { importSource } from '../support/source.js';
import { makeQuickWorld, PROJECT, write } from '../support/world.js';

/** The host's proxy leads every name and port to one server of the test, so that nothing is looked up on the host. */
async function makeNamedWorld(t, make = makeQuickWorld) {
  const world = await make(t);
  world.proxy = await startProxy(t, await serve(t, '127.0.0.1'));
  world.env.HTTPS_PROXY = world.proxy.url;
  return world;
}

t.test('a guest has no proxy variable, no preload and no proxy options for Java', async (t) => {
  const world = await makeQuickWorld(t);
  t.equal((await world.inGuest("env | grep -ciE 'proxy|^NODE_OPTIONS|^MAVEN_OPTS|redirect'")).stdout, '0');
  t.match(await doctorChecks(world, 'network'), [{ status: 'ok' }]);
});

t.test('where the kernel refuses, it has them all, and doctor says so', async (t) => {
  const world = await makeQuickWorld(t, { usesProxy: true });
  t.match(
    (await world.inGuest('echo $HTTPS_PROXY $NODE_OPTIONS $JAVA_TOOL_OPTIONS')).stdout,
    /^http:.*--require.*proxyHost/,
  );
  t.match(await doctorChecks(world, 'network'), [{ status: 'warn', fix: /modprobe/ }]);
});

t.test('a program that looks a name up before it fetches gets the page of a host that a wildcard allows', async (t) => {
  const world = await makeNamedWorld(t);
  const program = `dns.promises.lookup('wiki.corp.test', { family: 4, hints: dns.ADDRCONFIG }).then(async ({ address }) => {
    const [again] = await dns.promises.resolve4('WIKI.corp.test.');
    console.log(again === address, await (await fetch('http://' + address + ':8080')).text()) })`;
  t.equal((await world.inGuest(`node -e "${program}"`, {}, ['--allow', '*.corp.test'])).stdout, 'true served\n');
  t.match(world.proxy.asked, [/^wiki.corp.test:8080 /]);
});

t.test('an offline test with nock and axios passes', async (t) => {
  const world = await makeQuickWorld(t);
  const modules = join(PROJECT, 'node_modules');
  write(
    join(world.worktree, 'offline.cjs'),
    `const load = require('node:module').createRequire('${modules}/index.js');
    load('nock')('https://api.example.test').get('/user').reply(200, 'mocked');
    load('axios').get('https://api.example.test/user').then(({ data }) => console.log(data), (error) => console.log(error.message));`,
  );
  t.equal((await world.inGuest('node offline.cjs', {}, ['--mount', `${modules}:ro`])).stdout, 'mocked');
});

t.test('a lookup carries nothing out, and any DNS server is ours', async (t) => {
  const world = await makeNamedWorld(t);
  const program = `const other = new dns.promises.Resolver(); other.setServers(['192.0.2.53']);
    Promise.allSettled([other.resolve4('secret.example.test'), dns.promises.resolveTxt('a.test'), dns.promises.lookup('none.invalid'), dns.promises.resolve4('app.localhost')])
      .then((all) => console.log(all.map(({ value, reason }) => value ?? reason.code).join()))`;
  t.equal((await world.inGuest(`node -e "${program}"`)).stdout, '198.18.0.32,ENODATA,ENOTFOUND,127.0.0.1');
  t.strictSame([await connections(world), world.proxy.asked], [[], []]);
});

t.test('a denial is explained at any port and for a bare address, and a rule then works at once', async (t) => {
  const world = await makeNamedWorld(t);
  const targets = ['db.example.test:5432', '192.0.2.7:81'];
  const ask = targets.map((target) => `curl -s ${target}`).join('; ');
  const task = await world.liveTask(ask, { rest: ask });
  for (const target of targets) await world.cli(['allow', target]);
  t.match((await task.finish()).stdout, /allow db.example.test:5432\n.*allow 192.0.2.7:81\nrunning\nserved\nserved$/);
});

t.test("the guest's own servers keep their ports, at every address, beside hosts that have the same", async (t) => {
  const world = await makeNamedWorld(t);
  const program = `const get = async (host, port) => (await (await fetch('http://' + host + ':' + port)).text()).trim();
    for (const port of [80, 443, 5432]) {
      const before = await get('db.example.test', port);
      await once(createServer((_, response) => response.end('own')).listen(port), 'listening');
      console.log(before, await get('other.example.test', port), await get('localhost', port), await get('127.0.0.3', port));
    }
    process.exit()`;
  write(
    join(world.worktree, 'own.mjs'),
    `import { once } from 'node:events'; import { createServer } from 'node:http'; ${program}`,
  );
  const { stdout } = await world.inGuest('node own.mjs', {}, ['--allow', '*.example.test']);
  t.strictSame(stdout.split('\n'), Array(3).fill('served served own own'));
});

t.test('a server that speaks first is heard, and an allowed host that is down is named', async (t) => {
  const world = await makeQuickWorld(t);
  const database = await listen(
    t,
    createServer((socket) => socket.end('spoke first')),
  );
  world.env.HTTPS_PROXY = (await startProxy(t, database)).url;
  const args = ['--allow', 'db.example.test'];
  t.equal((await world.inGuest("bash -c 'cat </dev/tcp/db.example.test/3306'", {}, args)).stdout, 'spoke first');
  world.env.HTTPS_PROXY = 'http://127.0.0.1:9';
  t.match(
    (await world.inGuest('curl -s https://db.example.test', {}, args)).stdout,
    /is allowed, but the host cannot reach it/,
  );
});

t.test('each command of a box has its own gate', async (t) => {
  const world = await makeNamedWorld(t, makeBoxWorld);
  await world.create('--label', 'dev');
  const ask = (name) =>
    world.sh(
      'dev',
      `touch ${name}; until test -e one -a -e two; do sleep 0.05; done; curl -s ${name}.example.test; sleep 0.5`,
    );
  const [one, two] = await Promise.all([ask('one'), ask('two')]);
  t.match([one.stderr, two.stderr], [/^[^\n]*denied one.example.test[^\n]*$/, /^[^\n]*denied two.example.test[^\n]*$/]);
});

t.test('past the limit of names, the one that has been out of use for longest gives up its address', async (t) => {
  const { Names } = await importSource('guest/names.ts');
  const names = new Names(31);
  const [used, idle] = ['used.test', 'idle.test'].map((name) => names.addressOf(name));
  const given = new Set();
  for (let index = 0; index < 10_000; index++) {
    given.add(names.addressOf(`n${index}.test`));
    names.nameAt(used);
  }
  t.equal(names.nameAt(used), 'used.test');
  t.match(names.nameAt(idle), /^n\d+\.test$/);
  t.equal(given.size, 4093);
  t.ok([...given].every((address) => /^198\.1[89]\./.test(address) && address.split('.')[3] % 32 === 31));
});

t.test('a yes under --ask * opens no server of a private network', async (t) => {
  const world = await makeQuickWorld(t, { settings: { ask: '*' } });
  const resolver = write(
    join(world.root, 'resolver.cjs'),
    "require('node:dns/promises').lookup = async () => [{ address: '10.1.2.3' }];",
  );
  // If the check failed, the connection would go to this proxy, and nowhere else.
  const proxy = await startProxy(t, await serve(t, '127.0.0.1'));
  world.daemon.routes['POST /messages'] = ({ body }, response) => {
    world.daemon.rows[`/messages/${JSON.parse(body).message_id}`] = {
      content: { status: 'approved', scope: 'project' },
    };
    response.end('{}');
  };
  const how = { nodeArgs: ['--require', resolver], env: { HTTPS_PROXY: proxy.url } };
  t.match(
    (await world.launch(world.payload({ script: 'curl -s wiki.corp.test' }), [], how)).stdout,
    /on a private network/,
  );
  t.match((await world.cli(['allow'])).stdout, /no rules/);
});
