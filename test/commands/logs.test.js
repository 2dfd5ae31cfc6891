import { statSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { PLANT } from '../support/plants.js';
import { printed } from '../support/wait.js';
import { BIN, list, makeWorld, WITHOUT_TAP, write } from '../support/world.js';

t.test('logs finds a task by its id or a part of it, and the last one by default', async (t) => {
  const world = await makeWorld(t);
  t.match(await world.cli(['logs']), { exitCode: 4, stderr: /there are no logs/ });
  await world.inGuest('echo first', { taskId: '01a2-aaaa' });
  await world.launch(world.payload({ taskId: '01a2-bbbb', cwd: '/gone' }));
  t.match((await world.cli(['logs', '01a2aa'])).stdout, /runs in sandbox .*\nfirst\n.*exited with code 0/s);
  t.match((await world.cli(['logs'])).stdout, /\/gone does not exist/);
  t.match(await world.cli(['logs', '01a2']), { exitCode: 2, stderr: /more than one task/ });
  t.match(await world.cli(['logs', 'cccc']), { exitCode: 4, stderr: /latest are: 01a2-aaaa, 01a2-bbbb/ });
  t.match(JSON.parse((await world.cli(['logs', '--list', '--json'])).stdout).logs, [
    { task: '01a2-aaaa' },
    { task: '01a2-bbbb' },
  ]);
});

t.test('--follow shows output as it comes, and ends after the teardown', async (t) => {
  const world = await makeWorld(t);
  const running = world.inGuest(`echo early; until test -e go; do sleep 0.05; done; echo late; ${PLANT}`);
  await printed(running, 'early');
  const following = world.cli(['logs', '--follow']);
  await printed(following, 'early');
  write(join(world.worktree, 'go'), '');
  t.match(await following, { exitCode: 0, stdout: /early\nlate\n.*git guard/s });
  await running;
});

t.test('a log is private, capped, and free of secrets, while stdout is whole', async (t) => {
  const world = await makeWorld(t);
  const script =
    'printf "a split-sec"; sleep 0.2; echo "ret-value sk-ant-0123456789abcdefghij"; seq 3000000; echo "last $MINE"';
  const { stdout } = await world.launch(
    world.payload({ script }, { env: { MINE: 'split-secret-value', AGOR_USER_ENV_KEYS: 'MINE' } }),
  );
  t.equal(stdout.split('\n').length, 3000002);
  const folder = join(world.stateDir, 'logs');
  const { mode, size } = statSync(join(folder, list(folder)[0]));
  t.same([mode & 0o777, statSync(folder).mode & 0o777], [0o600, 0o700]);
  t.ok(size < 1.5 * 1024 * 1024);
  t.match(
    (await world.cli(['logs'])).stdout,
    /^a \[redacted\] \[redacted\]\n1\n.*bytes of output are left out.*\n3000000\nlast \[redacted\]$/ms,
  );
});

t.test('a secret is redacted wherever a long line is cut', async (t) => {
  const world = await makeWorld(t);
  const parts = [
    ['my secret ', 'with spaces'],
    ['sk-ant-0123', '456789abcdefghij'],
  ];
  const script = parts.map(([a, b]) => `printf '%070000d=${a}' 0; sleep 0.2; echo '${b}'`).join(';');
  await world.launch(world.payload({ script }, { env: { MY_TOKEN: 'my secret with spaces' } }));
  t.match((await world.cli(['logs'])).stdout.replaceAll('0', ''), '\n=[redacted]\n=[redacted]\n');
});

t.test('control codes are shown as text on a terminal, and kept in a pipe', async (t) => {
  const world = await makeWorld(t);
  await world.inGuest("printf '\\033]0;title\\007\\302\\233x\\n'");
  t.match((await world.cli(['logs'])).stdout, '\x1b]0;title\x07');
  const command = [...WITHOUT_TAP, process.execPath, BIN, 'logs'].join(' ');
  const { stdout } = await execa('script', ['-qec', command, '/dev/null'], { env: world.env, stdin: 'ignore' });
  t.match(stdout, String.raw`\x1b]0;title\x07\x9bx`);
});

t.test('past the cap, --follow goes on and our own messages stay', async (t) => {
  const world = await makeWorld(t);
  const rest = 'echo "agor-sandbox: a message" >&2; seq 500000 >&2';
  const task = await world.liveTask('seq 500000 >&2; echo after the flood >&2', { rest });
  const following = world.cli(['logs', '--follow']);
  await printed(following, 'after the flood');
  await task.finish();
  t.match((await following).stdout, /a message\n.*\n500000\n.*exited with code 0/s);
  t.match(JSON.parse((await world.cli(['logs', '--json'])).stdout).text, 'a message');
});
