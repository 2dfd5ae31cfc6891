import { existsSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { until } from '../support/wait.js';
import { read, write } from '../support/world.js';
import { makeAppWorld, SERVER, textAt } from './support.js';

for (const backend of ['local', 'msb']) {
  t.test(`${backend}: an app outlives its branch's tasks, which alone reach it`, async (t) => {
    const world = await makeAppWorld(t, { backend });
    const { ports } = await world.startApp('--publish', '0:3000', '--', 'sh', '-c', SERVER);
    t.equal(await textAt(ports[0].url), 'served 1');
    t.equal((await world.inGuest('curl -s localhost:3000')).stdout, 'served 2');
    t.match(
      (await world.inGuest('curl -s 127.0.0.1:3000; cat $AGOR_SANDBOX_CONTEXT')).stdout,
      /^served 3.*app is running, and you reach it at `localhost:3000`/s,
    );
    const script = `curl -s localhost:3000; echo $?; curl -s ${ports[0].url}; echo $?`;
    t.equal((await world.inGuest(script, { cwd: world.addWorktree('other') })).stdout, '7\n7');
    t.match(await world.app(['stop']), { exitCode: 0, stdout: /^stopped/ });
    await t.rejects(fetch(ports[0].url));
    t.strictSame(await world.untilClean(), []);
  });
}

t.test('an app changes files, reads git, and has neither a key nor the daemon', async (t) => {
  const world = await makeAppWorld(t, { isQuick: false });
  write(join(world.dataHome, 'config.yaml'), `daemon:\n  port: ${world.daemon.port}\n`);
  const secret = ['ANTHROPIC_API_KEY', 'MAPS_KEY'].map((name) => `${name}=${world.keyFile}@api.example.test`);
  world.configure({ secret, env: ['OPENAI_API_KEY=real', 'STAGE=dev'], 'usai-for': 'codex' });
  const script = `echo made >file; git log --format=%s; git add file; git branch new; echo x >.git
    env | grep -E 'KEY|TOKEN|STAGE' | cut -d= -f1 | sort; curl -s host.docker.internal:${world.daemon.port}; ${SERVER}`;
  await world.startApp('--', 'sh', '-c', script);
  const { stdout } = await world.app(['logs']);
  t.match(stdout, /^first\n(.*Read-only file system\n){3}MAPS_KEY\nSTAGE\n.*That is Agor's daemon/);
  t.strictSame(world.daemon.requests, []);
  t.equal(read(join(world.worktree, 'file')), 'made\n');
  t.equal(world.git(world.worktree, 'status', '--short'), '?? file');
});

t.test("while an app runs, a task's commit lands, its plant is undone, and its turn can be undone", async (t) => {
  const world = await makeAppWorld(t);
  await world.startApp('--', 'sh', '-c', SERVER);
  const nested = world.makeRepo(join(world.worktree, 'nested'));
  await world.inGuest('echo 1 >new; git add new; git commit -qm second; git -C nested config core.fsmonitor planted');
  t.equal(world.git(world.repo, 'log', '-1', '--format=%s', 'feature'), 'second');
  t.notMatch(world.git(nested, 'config', '--list'), 'planted');
  t.equal((await world.cli(['undo', world.worktree])).exitCode, 0);
  t.notOk(existsSync(join(world.worktree, 'new')));
  t.match(await world.app(['status']), { exitCode: 0, stdout: /^running.*port 3000 is at http:\/\/127.0.0.1:\d+/s });
});

t.test('a task that is running reaches an app that starts later', async (t) => {
  const world = await makeAppWorld(t);
  const task = await world.liveTask('true', { rest: 'curl -s --retry 5 --retry-connrefused localhost:3000' });
  await world.startApp('--', 'sh', '-c', SERVER);
  t.match((await task.finish()).stdout, /served 1$/);
});

t.test('a second start replaces the first, which gets SIGTERM, and no limit of boxes counts an app', async (t) => {
  const world = await makeAppWorld(t);
  const first = await world.startApp('--', 'sh', '-c', `trap 'echo saved >saved; exit' TERM; ${SERVER} & wait`);
  await world.create('--max-active', '1');
  const second = await world.startApp('--publish', '127.0.0.2:0:3000', '--', 'sh', '-c', `seq 5; ${SERVER}`);
  t.equal((await world.view(first.box_id)).state, 'stopped');
  t.equal(read(join(world.worktree, 'saved')), 'saved\n');
  t.match(second, { kind: 'app', expires_at: null, ports: [{ url: /^http:\/\/127\.0\.0\.2:/ }] });
  await world.box(['stop', '--all']);
  t.equal(await textAt(second.ports[0].url), 'served 1');
  await t.rejects(fetch(`http://127.0.0.1:${second.ports[0].host_port}`));
  t.equal((await world.app(['logs', '--tail', '2'])).stdout, '4\n5');
});

t.test('an app ends with its branch', async (t) => {
  const world = await makeAppWorld(t);
  const { box_id: id } = await world.startApp('--', 'sh', '-c', SERVER);
  rmSync(world.worktree, { recursive: true });
  await until('its lease is gone', () => world.leases().length === 0);
  t.match(JSON.parse((await world.cli(['box', 'view', id, '--json'])).stdout).box, { stop_reason: 'removed' });
});

t.test('a start that cannot work says why', async (t) => {
  const world = await makeAppWorld(t);
  t.match(await world.app(['status']), { exitCode: 1, stdout: /No app/ });
  t.match(await world.app(['logs']), { exitCode: 4, stderr: /app start/ });
  t.equal((await world.app(['stop'])).exitCode, 0);
  const start = (...args) => world.app(['start', ...args]);
  t.match(await start('--', 'sh', '-c', 'printf "no \\033[2Jmodule\\n"; exit 3'), {
    exitCode: 6,
    stderr: /no \\x1b\[2Jmodule\n.*exited with code 3 before it listened/,
  });
  const taken = await listen(t, createServer());
  t.match(await start('--publish', `${taken}:3000`, '--', 'true'), { exitCode: 2, stderr: /EADDRINUSE.*free port/ });
  t.match(await start('--publish', '192.0.2.1:3000', '--', 'true'), { exitCode: 2, stderr: /EADDRNOTAVAIL/ });
  t.match(await start('--publish', 'host:1:2', '--', 'true'), { exitCode: 2, stderr: /ADDRESS:HOST_PORT:PORT/ });
  t.match(await start('--wait', '1ms', '--', 'sleep', '600'), { exitCode: 0, stderr: /does not listen/ });
});
