import { createServer } from 'node:https';
import { join } from 'node:path';
import t from 'tap';
import { makeBoxWorld } from '../box/support.js';
import { listen } from '../stand-ins/daemon.js';
import { makeTls } from '../stand-ins/usai.js';
import { usualOrFull } from '../support/breadth.js';
import { makeWorld, write } from '../support/world.js';
import { connections, FAR, serve } from './support.js';

for (const backend of ['msb', 'sbx']) {
  t.test(`${backend}: a denial is explained, and a rule holds in the live task and can be taken back`, async (t) => {
    const world = await makeWorld(t, { backend });
    const [far, gone] = [`${FAR}:${await serve(t)}`, `${FAR}:80`];
    await world.cli(['allow', gone]);
    const near = `localhost:${await serve(t, '127.0.0.1')}`;
    const rest = `curl -s ${far}; curl -sp ${far}; curl -s --retry 9 --retry-connrefused ${near}; curl -s ${gone}`;
    const task = await world.liveTask(`curl -s ${far}; curl -sip --suppress-connect-headers ${far} || true`, { rest });
    for (const args of [[far], [near], [gone, '--remove']]) t.equal((await world.cli(['allow', ...args])).stderr, '');
    const line = `no rule allows it.*agor-sandbox allow ${far}`;
    const expected = `^agor-sandbox: .*${line}\\nHTTP/1.1 403 .*${line}.*running\\n(served\\n){3}.*denied ${gone}`;
    t.match((await task.finish()).stdout, new RegExp(expected, 's'));
    t.same(
      (await connections(world)).map(({ verdict }) => verdict),
      ['denied', 'denied', 'allowed', 'allowed', 'allowed', 'denied'],
    );
    t.match((await world.cli(['net'])).stderr, /covers only what passes the gate/);
  });
}

for (const backend of usualOrFull(['msb'], ['msb', 'sbx'])) {
  t.test(`${backend}: the guest trusts a company's authority that the host trusts`, async (t) => {
    const world = await makeWorld(t, { backend });
    const server = createServer(await makeTls(world), (_, response) => response.end('served\n'));
    const far = `${FAR}:${await listen(t, server, FAR)}`;
    const task = await world.liveTask('true', {
      rest: `curl -sS https://${far}; node -e "fetch('https://${far}').then((reply) => console.log(reply.status))"`,
    });
    await world.cli(['allow', far]);
    t.match(await task.finish(), { stdout: 'served\n200' });
  });
}

t.test("msb: what the gate has no rule for goes by the VM's own way, if that is open", async (t) => {
  const world = await makeWorld(t, { backend: 'msb' });
  const server = `node -e "http.createServer((_, reply) => reply.end('own way')).listen(8080, '127.0.0.3')" &
    until curl -s --noproxy '*' 127.0.0.3:8080 >/dev/null; do sleep 0.05; done`;
  const { stdout } = await world.inGuest(`${server}; curl -s 127.0.0.3:8080; curl -sp 127.0.0.3:8080`);
  t.equal(stdout, 'own wayown way');
  t.same(await connections(world), []);
});

t.test("msb: an https:// request with no tunnel is not sent in the clear by the VM's own way", async (t) => {
  const world = await makeWorld(t, { backend: 'msb' });
  const { cert, key } = await makeTls(world);
  const program = `const tls = ${JSON.stringify({ cert: String(cert), key: String(key) })};
    require('node:https').createServer(tls, (_, reply) => reply.end('over TLS')).listen(8443, '127.0.0.2', () => {
      const { hostname: host, port } = new URL(process.env.HTTPS_PROXY);
      require('node:http').get({ host, port, path: 'https://127.0.0.2:8443/' }, (answer) => answer.on('end', process.exit).pipe(process.stdout));
    });`;
  write(join(world.worktree, 'own.cjs'), program);
  t.equal((await world.inGuest('node own.cjs')).stdout, 'over TLS');
  t.same(await connections(world), []);
});

t.test("msb: a job's token opens one channel, and no other text opens any", async (t) => {
  const world = await makeWorld(t, { backend: 'msb' });
  const script = `node -e "
    const { port, id, token } = require(process.env.AGOR_SANDBOX_JOB).channel;
    const options = { host: 'host.microsandbox.internal', port, ciphers: 'PSK', maxVersion: 'TLSv1.2', checkServerIdentity() {} };
    for (const identity of [id, 'guess', '../../lease'])
      tls.connect({ ...options, pskCallback: () => ({ identity, psk: Buffer.from(token) }) }, () => console.log('open'))
        .on('error', (error) => console.log(/identity/.test(error.message) ? 'closed' : error.message))"`;
  t.equal((await world.inGuest(`NODE_OPTIONS= ${script}`)).stdout, 'closed\nclosed\nclosed');
});

t.test("msb: each command of a box has a gate, though the port is the keeper's", async (t) => {
  const world = await makeBoxWorld(t, { backend: 'msb' });
  const far = `${FAR}:${await serve(t)}`;
  await world.create('--label', 'dev');
  t.match((await world.sh('dev', `curl -s ${far}`)).stdout, `agor-sandbox allow ${far}`);
  await world.cli(['allow', far]);
  t.equal((await world.sh('dev', `curl -s ${far}`)).stdout, 'served');
  t.match(await connections(world, 'dev'), [{ verdict: 'denied' }, { verdict: 'allowed' }]);
});
