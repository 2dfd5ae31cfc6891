import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import t from 'tap';
import { importSource } from '../support/source.js';
import { makeWorld, read, write } from '../support/world.js';

const { combine } = await importSource('model/spec.ts');

t.test('specs combine: lists are joined, tables are merged, and the last value counts', async (t) => {
  const first = { bins: ['a'], env: { A: '1', B: '1' }, readOnly: true, pnpmStore: 'kept' };
  const second = { bins: ['b'], env: { B: '2' }, readOnly: false, pnpmStore: undefined };
  const all = { bins: ['a', 'b'], env: { A: '1', B: '2' }, readOnly: false, pnpmStore: 'kept' };
  t.strictSame(combine(first, undefined, second), all);
  t.strictSame(first.env, { A: '1', B: '1' }, 'no part is changed');
});

t.test('a box of an older release takes no command, and still stops', async (t) => {
  const world = await makeWorld(t);
  const box = (await world.cli(['box', 'create', world.worktree])).stdout;
  t.match(await world.cli(['box', 'exec', box, '--', 'echo', 'ran']), { exitCode: 0, stdout: 'ran' });
  const [lease] = world.leases();
  const file = join(world.stateDir, 'leases', `${lease.name}.json`);
  write(file, read(file).replace('"format":2,', ''));

  const refused = await world.cli(['box', 'exec', box, '--', 'echo', 'ran']);
  t.match(refused, { exitCode: 5, stdout: /^$/, stderr: /made by another release.*Stop it, and create it again/ });
  t.equal((await world.cli(['box', 'stop', box])).exitCode, 0);
  t.strictSame(world.leases(), []);
});

t.test('AGOR_SANDBOX_DEBUG shows an error that is otherwise passed over', async (t) => {
  const world = await makeWorld(t);
  const server = createServer((socket) => socket.once('data', () => socket.resetAndDestroy())).listen(0, '127.0.0.1');
  t.teardown(() => server.close());
  await once(server, 'listening');
  const address = `127.0.0.1:${server.address().port}`;
  const script = `curl -s --max-time 5 http://${address}/ >/dev/null; echo ran`;
  const launch = (env) => world.launch(world.payload({ script }), ['--allow', address], { env });
  t.match(await launch({ AGOR_SANDBOX_DEBUG: '1' }), { stdout: 'ran', stderr: /debug: .*ECONNRESET/ });
  const quiet = await launch({});
  t.equal(quiet.stdout, 'ran');
  t.notMatch(quiet.stderr, 'debug:');
});
