import { createServer as createTcpServer } from 'node:net';
import { join } from 'node:path';
import t from 'tap';
import { makeBoxWorld } from '../box/support.js';
import { listen, startDaemon } from '../stand-ins/daemon.js';
import { startUsai } from '../stand-ins/usai.js';
import { makeOrdinaryUser } from '../support/users.js';
import { KEY, makeWorld, write } from '../support/world.js';
import { FAR, serve, startProxy } from './support.js';

t.test("programs that know no proxy reach an allowed host, by the host's own proxy too", async (t) => {
  const world = await makeWorld(t);
  const proxy = await startProxy(t);
  const web = await serve(t, '127.0.0.1');
  const database = await listen(
    t,
    createTcpServer((socket) => socket.end('spoke first\n')),
  );
  const script = `node -e "fetch('http://web.example.test:${web}').then((reply) => reply.text()).then((text) => process.stdout.write(text))"
    node -e "fetch('http://closed.example.test').then(async (reply) => process.stdout.write(reply.status + ' ' + await reply.text()))"
    bash -c 'cat </dev/tcp/db.example.test/${database}'; curl -s web.example.test/path`;
  const allow = ['--allow', `web.example.test,db.example.test:${database}`];
  const env = { HTTPS_PROXY: proxy.url, HTTP_PROXY: proxy.url };
  const { stdout } = await world.launch(world.payload({ script }), allow, { env });
  t.match(stdout.split('\n'), [
    `proxied http://web.example.test:${web}/`,
    /403 .*allow closed.example.test:80$/,
    'spoke first',
    'proxied http://web.example.test/path',
  ]);
  t.match(proxy.asked[0], `Basic ${btoa('me:secret')}`);
});

for (const user of ['this user', 'an ordinary user']) {
  t.test(
    `${user}: a program that knows no proxy reaches a web host on a low port, while its rule stands`,
    async (t) => {
      const world = await makeBoxWorld(t);
      const proxy = await startProxy(t, await serve(t, '127.0.0.1'));
      world.env.HTTPS_PROXY = proxy.url;
      await world.cli(['allow', 'stored.example.test:22']);
      if (user !== 'this user') makeOrdinaryUser(world);
      const ask = (...targets) => targets.map((each) => `curl -s --noproxy '*' http://${each} || echo $?`).join('; ');
      const { box_id: id } = await world.create('--allow', 'web.example.test');
      const script = ask('web.example.test', 'web.example.test:443', 'stored.example.test:22', 'other.example.test');
      t.match((await world.sh(id, script)).stdout, /^(served\n){3}.*allow other.example.test:80$/);
      t.match(proxy.asked, [/^web.example.test:80 /, /^web.example.test:443 /, /^stored.example.test:22 /]);
      await world.cli(['allow', '--remove', 'stored.example.test:22']);
      t.match((await world.sh(id, ask('stored.example.test:22'))).stdout, /allow stored.example.test:22$/);
      const status = await world.inGuest(`${ask('api.example.test')}; grep -c '^Cap.*:.0*$' /proc/self/status`, {}, [
        '--allow',
        'api.example.test',
      ]);
      t.equal(status.stdout, 'served\n5', 'and a task has no capability for it');
    },
  );
}

t.test("USAi is reached through the host's proxy, under a company's authority", async (t) => {
  const world = await makeWorld(t);
  const [proxy, usai] = [await startProxy(t), await startUsai(t, world, KEY)];
  const url = usai.url.replace('localhost', 'usai.example.test');
  world.configure({ 'usai-url': url });
  const env = { HTTPS_PROXY: proxy.url, SSL_CERT_FILE: world.env.NODE_EXTRA_CA_CERTS, NODE_EXTRA_CA_CERTS: undefined };
  const script = `curl -sS ${url}/models -H "Authorization: Bearer $USAI_API_KEY"; echo
    python3 -c "import urllib.request as r; print(r.urlopen(r.Request('${url}/models', headers={'Authorization': 'Bearer $USAI_API_KEY'})).status)"`;
  const { stdout, stderr } = await world.launch(world.payload({ script }), [], { env });
  t.match(stdout.split('\n'), [/scripted/, '200'], stderr);
  t.equal(proxy.asked.length, 2);
});

t.test('a daemon at another address is dialled directly, as it is with no sandbox', async (t) => {
  const world = await makeWorld(t);
  const proxy = await startProxy(t);
  const daemonUrl = `http://${FAR}:${(await startDaemon(t, FAR)).port}`;
  const payload = world.payload({ script: `curl -s ${daemonUrl}/health` }, { daemonUrl });
  const env = { HTTPS_PROXY: proxy.url, HTTP_PROXY: proxy.url };
  t.match(await world.launch(payload, [], { env }), { exitCode: 0, stdout: '{"status":"ok"}' });
  t.same(proxy.asked, []);
});

t.test('a name in NO_PROXY covers the names below it, as it does for curl', async (t) => {
  const world = await makeWorld(t);
  const proxy = await startProxy(t);
  const port = await serve(t, '127.0.0.1');
  // The launcher's resolver gives every name this address, so no question leaves the host.
  const resolver = write(
    join(world.root, 'resolver.cjs'),
    "require('node:dns/promises').lookup = async () => [{ address: '127.0.0.1' }];",
  );
  const hosts = ['corp.test', 'git.corp.test', 'a.b.corp.test', 'notcorp.test'];
  const script = hosts.map((host) => `curl -sp ${host}:${port}`).join('; ');
  const allow = ['--allow', [...hosts, `127.0.0.1:${port}`].join(',')];
  const how = { env: { HTTPS_PROXY: proxy.url, NO_PROXY: 'other.test, corp.test' }, nodeArgs: ['-r', resolver] };
  t.equal((await world.launch(world.payload({ script }), allow, how)).stdout, 'served\nserved\nserved\nserved');
  t.match(proxy.asked, { length: 1, 0: /^notcorp\.test:/ });
});

t.test('a host with no way out is told once how to name its proxy, and a closed port is no such case', async (t) => {
  const world = await makeWorld(t);
  const resolver = write(
    join(world.root, 'resolver.cjs'),
    `require('node:dns/promises').lookup = async (address) => {
      if (address === '${FAR}') return [{ address }];
      throw Object.assign(new Error(), { code: 'ENOTFOUND' });
    };`,
  );
  const closed = createTcpServer();
  const refusing = `${FAR}:${await listen(t, closed, FAR)}`;
  closed.close();
  const script = `for host in ${refusing} a.corp.test b.corp.test; do curl -s -o /dev/null -w '%{http_code} ' https://$host; done`;
  const allow = ['--allow', `*.corp.test,${refusing}`];
  const { stdout } = await world.launch(world.payload({ script }), allow, { nodeArgs: ['-r', resolver] });
  t.equal(stdout, '000 502 502 ', 'a closed port of loopback is no server that answers');
  const [told] = world.daemon.told();
  t.match(told, /^agor-sandbox: a\.corp\.test:443 is allowed, but .*\(ENOTFOUND\)\. .*set HTTPS_PROXY[^\n]*$/);
});

t.test('a range in NO_PROXY covers its addresses', async (t) => {
  const world = await makeWorld(t);
  const proxy = await startProxy(t);
  const target = `${FAR}:${await serve(t, FAR)}`;
  const answer = async (NO_PROXY) => {
    const how = { env: { HTTP_PROXY: proxy.url, NO_PROXY } };
    return (await world.launch(world.payload({ script: `curl -s ${target}` }), ['--allow', target], how)).stdout;
  };
  t.equal(await answer(`fd00::/8, ${FAR.replace(/\d+$/, '0/24')}`), 'served');
  t.equal(await answer(`10.0.0.0/8,${FAR}/99,${FAR}/`), `proxied http://${target}/`);
});

t.test('a proxy that cannot be used is named as the cause, without its login', async (t) => {
  const world = await makeWorld(t, { usesProxy: true });
  const proxy = await startProxy(t);
  const mute = await listen(
    t,
    createTcpServer((socket) => socket.resume().end()),
  );
  const target = `web.example.test:${await serve(t, '127.0.0.1')}`;
  const answer = async (env) =>
    (await world.launch(world.payload({ script: `curl -sip ${target}` }), ['--allow', target], { env })).stdout;
  for (const [env, cause] of [
    [{ HTTPS_PROXY: `http://me:hunter2@127.0.0.1:${mute}` }, `through its proxy 127.0.0.1:${mute} (`],
    [{ ALL_PROXY: `socks5://me:hunter2@127.0.0.1:${mute}` }, 'not an HTTP one: set HTTPS_PROXY'],
    [{ HTTPS_PROXY: `http://me:hunter2#@127.0.0.1:${mute}` }, "a login's # or / as %XX"],
  ]) {
    const said = await answer(env);
    t.match(said, cause);
    t.notMatch(said, 'hunter2');
  }
  t.match(await answer({ HTTPS_PROXY: proxy.url.replace('secret', '100%sure%21') }), /served$/);
  t.match(proxy.asked, [`Basic ${btoa('me:100%sure!')}`]);
});

t.test('Java, and so Maven, goes through the gate', async (t) => {
  const world = await makeWorld(t);
  const url = 'http://repo.example.test/a.pom';
  world.env.HTTP_PROXY = (await startProxy(t)).url;
  const main = `new java.net.URL("${url}").openStream().transferTo(System.out);`;
  write(join(world.worktree, 'A.java'), `class A { public static void main(String[] a) throws Exception { ${main} } }`);
  t.match(
    await world.inGuest('java A.java', {}, ['--allow', 'repo.example.test']),
    { exitCode: 0, stdout: `proxied ${url}` },
    'run "sh .ci/install --tools" for Java',
  );
});
