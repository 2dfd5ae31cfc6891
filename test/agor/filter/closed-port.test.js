import { createServer as createPlainServer } from 'node:http';
import { createServer } from 'node:https';
import { join } from 'node:path';
import t from 'tap';
import { makeBoxWorld } from '../../box/support.js';
import { FAR } from '../../gate/support.js';
import { listen, startDaemon } from '../../stand-ins/daemon.js';
import { makeTls } from '../../stand-ins/usai.js';
import { BACKENDS, makeWorld, write } from '../../support/world.js';
import { makeFilterWorld } from './support.js';

const STATUS = "curl -so /dev/null -m 20 -w '%{http_code} '";
const setPort = (world, port) => write(join(world.dataHome, 'config.yaml'), `daemon:\n  port: ${port}\n`);

for (const backend of BACKENDS) {
  t.test(`${backend}: a forward, a tunnel and a whole URL all end at the filter, whatever the rules say`, async (t) => {
    const world = await makeWorld(t, { backend, usesProxy: true });
    const { port, rows } = world.daemon;
    rows['/users'] = { password: 'a hash' };
    const ways = ["--noproxy '*'", "--noproxy '' -p", "--noproxy ''"];
    const tries = ['localhost', '127.0.0.1', '[::1]'].flatMap((host) =>
      ways.map((way) => `${STATUS} ${way} http://${host}:${port}/users`),
    );
    const ownWay = ['host.microsandbox.internal', 'host.docker.internal'].map(
      (host) => `curl -sm 5 --noproxy '*' ${host}:${port}/users`,
    );
    const { stdout } = await world.inGuest([...tries, ...ownWay].join('; '), {}, ['--allow', `localhost:${port}`]);
    t.equal(stdout, '403 '.repeat(9));
    t.notOk(world.daemon.requests.some(({ path }) => path === '/users'));
    if (world.acq)
      t.notOk(world.acq.created()[0].hostPorts.includes(port), "the kit has no rule for the daemon's port");
    t.equal((await world.inGuest(tries[0], {}, ['--daemon-access', 'open'])).stdout, '200 ');
    if (world.acq) t.ok(world.acq.created()[1].hostPorts.includes(port), 'with open, it has one');
  });
}

for (const backend of ['msb', 'sbx']) {
  t.test(`${backend}: a launch is refused if the backend lets the guest through to the daemon`, async (t) => {
    const world = await makeWorld(t, { backend, acq: { ignoresPorts: true } });
    world.acq.extraPorts = [world.daemon.port];
    t.match(await world.tryGuest('echo ran'), {
      exitCode: 5,
      stdout: /^$/,
      stderr: /can reach Agor's daemon directly/,
    });
    t.strictSame(world.leftovers(), []);
  });
}

t.test('another address of this host is closed at the port of the daemon', async (t) => {
  const world = await makeWorld(t);
  const { port } = world.daemon;
  await listen(
    t,
    createPlainServer((_, response) => response.end()),
    FAR,
    port,
  );
  const { stdout } = await world.inGuest(`curl -s ${FAR}:${port}`, {}, ['--allow', `${FAR}:${port}`]);
  t.match(stdout, /That is Agor's daemon.*No rule opens it/);
});

t.test('a daemon that has a public address is closed at its own port too', async (t) => {
  const world = await makeWorld(t);
  const { port } = await startDaemon(t);
  setPort(world, port);
  t.equal(
    (await world.inGuest(`${STATUS} localhost:${port}/health`, {}, ['--allow', `localhost:${port}`])).stdout,
    '403 ',
  );
});

t.test('no rule opens the daemon to a box or to run', async (t) => {
  const world = await makeBoxWorld(t);
  const at = `localhost:${world.daemon.port}`;
  setPort(world, world.daemon.port);
  t.match(await world.cli(['allow', at]), { exitCode: 5, stderr: /is Agor's daemon.*--daemon-access open/ });
  const script = `${STATUS} ${at}/health`;
  await world.create('--label', 'dev', '--allow', at);
  t.equal((await world.sh('dev', script)).stdout, '403 ');
  const run = (...args) => world.cli(['run', world.worktree, '--allow', at, ...args, '--', 'sh', '-c', script]);
  t.equal((await run()).stdout, '403 ');
  t.equal((await run('--daemon-access', 'open')).stdout, '200 ');
});

t.test('a daemon behind TLS is filtered too', async (t) => {
  const world = await makeFilterWorld(t);
  const { server } = world.daemon;
  const front = createServer(await makeTls(world));
  for (const event of ['request', 'upgrade']) front.on(event, (...args) => server.emit(event, ...args));
  const fields = { daemonUrl: `https://${FAR}:${await listen(t, front, FAR)}` };
  const seen = await world.asTask(
    async ({ session, call, tool }) => [
      session.session_id,
      await call('find', 'config', {}),
      await tool('agor_boards_list', {}),
    ],
    { fields },
  );
  t.strictSame(seen, ['own', 'Forbidden', 'done']);
});
