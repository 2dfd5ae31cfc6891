import { existsSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { write } from '../support/world.js';
import { makeAppWorld, SERVER, textAt } from './support.js';

/** As new Agor's does, it runs the action's line with a shell, in the branch and with the payload's variables. */
const EXECUTOR = `require('node:stream/consumers').json(process.stdin).then(({ params, env }) => {
  const options = { shell: true, stdio: 'inherit', cwd: params.branchPath, env: { ...process.env, ...env } };
  process.exit(require('node:child_process').spawnSync(params[(params.action ?? 'logs') + 'Command'], options).status);
});`;

async function makeEnvironment(t) {
  const world = await makeAppWorld(t);
  write(world.executor, EXECUTOR);
  const send = (params) =>
    world.launch({
      command: params.action ? 'environment.lifecycle' : 'environment.logs',
      executorMode: 'autonomous',
      env: { SAVED: 'of-one-user' },
      params: { branchPath: world.worktree, ...params },
    });
  return { world, send };
}

t.test("new Agor's environment commands run in the branch's app", async (t) => {
  const { world, send } = await makeEnvironment(t);
  const probe = createServer();
  const port = await listen(t, probe);
  probe.close();
  const where = `test -e ${world.dataHome}/agor.db && echo host || echo "sandbox$SAVED"`;
  const startCommand = `${where}; echo 1 >data; nohup ${SERVER.replace('3000', port)} >/dev/null 2>&1 &`;
  t.equal((await send({ action: 'start', startCommand, appUrl: `http://localhost:${port}` })).exitCode, 0);
  t.equal(await textAt(`http://127.0.0.1:${port}`), 'served 1');
  t.equal((await send({ logsCommand: `${where}; curl -s localhost:${port}` })).stdout, 'sandbox\nsandbox\nserved 2');
  t.match(await send({ action: 'stop', stopCommand: `${where}; false` }), { exitCode: 0, stdout: /^sandbox\nstopped/ });
  await t.rejects(fetch(`http://127.0.0.1:${port}`));

  t.match(await send({ action: 'nuke', nukeCommand: `rm data; ${where}` }), { exitCode: 0, stdout: /sandbox$/ });
  t.notOk(existsSync(join(world.worktree, 'data')));
  await world.cli(['undo', world.worktree]);
  t.ok(existsSync(join(world.worktree, 'data')), 'a nuke can be undone');
});

t.test('an environment command that this version does not know never runs', async (t) => {
  const { world, send } = await makeEnvironment(t);
  const line = `touch ${world.root}/ran`;
  for (const params of [
    { action: 'sync', syncCommand: line },
    { action: 'start', startCommand: 'true', healthCommand: line },
  ])
    t.match(await send(params), { exitCode: 5, stderr: /Upgrade agor-sandbox/ });
  t.match(await send({ action: 'stop', stopCommand: 'agor-sandbox app stop' }), {
    exitCode: 5,
    stderr: /own commands/,
  });
  t.notOk(existsSync(join(world.root, 'ran')));
});
