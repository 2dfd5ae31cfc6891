import { join } from 'node:path';
import t from 'tap';
import { PLANT } from '../support/plants.js';
import { until } from '../support/wait.js';
import { makeQuickWorld, write } from '../support/world.js';

const NEW_AGOR = { executorMode: 'autonomous' };

t.test("a notice has the system's role", async (t) => {
  const world = await makeQuickWorld(t);
  await world.inGuest('curl -s a.example.test');
  const roles = world.daemon.sent('POST', '/messages').map(({ body }) => JSON.parse(body).role);
  t.strictSame(roles, ['system']);
});

t.test('a published port draws no notice while nothing listens there', async (t) => {
  const world = await makeQuickWorld(t);
  t.match(await world.inGuest('sleep 1; echo ran', {}, ['--publish', '3000']), { stdout: 'ran' });
  t.strictSame(world.daemon.told(), []);
});

t.test('what a tool dials by itself draws no advice, however often', async (t) => {
  const world = await makeQuickWorld(t);
  const dial = 'for n in 1 2 3 4 5; do curl -s http://github.com http://chatgpt.com; done | grep -c denied';
  t.match(await world.inGuest(dial, { tool: 'codex' }), { stdout: '10', stderr: /^$/ });
  t.strictSame(world.daemon.told(), []);
  write(join(world.root, 'bin/codex'), `#!/bin/sh\n${dial}\n`, 0o755);
  const inRun = await world.cli(['run', '--usai-for', 'codex', '--usai-key-file', world.keyFile, '--', 'codex'], {
    cwd: world.worktree,
  });
  t.match(inRun, { stdout: '10', stderr: /^$/ });
});

t.test('new Agor: each denial is told while the turn runs', async (t) => {
  const world = await makeQuickWorld(t);
  const step = (name) => `curl -s ${name}.example.test; until test -e ${name}; do sleep 0.1; done`;
  const running = world.launch(world.payload({ script: `${step('first')}; ${step('second')}` }, NEW_AGOR));
  for (const [index, name] of ['first', 'second'].entries()) {
    t.match(await until('the user is told', () => world.daemon.told()[index]), `allow ${name}.example.test:80`);
    write(join(world.worktree, name), '');
  }
  t.equal((await running).exitCode, 0);
  t.equal(world.daemon.told().length, 2);
});

t.test("new Agor: what comes after the token has died is told at the start of the session's next turn", async (t) => {
  const world = await makeQuickWorld(t);
  const turn = (sessionId, script) => world.launch(world.payload({ sessionId, script }, NEW_AGOR));
  world.daemon.routes['POST /messages'] = (_, response) => response.writeHead(401).end();
  await turn('one', `curl -s late.example.test; ${PLANT}`);
  delete world.daemon.routes['POST /messages'];
  world.daemon.requests.length = 0;
  await turn('another', 'true');
  t.strictSame(world.daemon.told(), []);
  for (const _ of ['next', 'later']) await turn('one', 'true');
  t.match(world.daemon.told(), { length: 1, 0: /allow late.example.test:80.*reverted "core.pager"/s });
});
