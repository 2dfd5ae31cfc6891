import { createServer } from 'node:http';
import { join } from 'node:path';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { usualOrFull } from '../support/breadth.js';
import { isPlanted, PLANT } from '../support/plants.js';
import { printed } from '../support/wait.js';
import { DRIVERS, list, makeWorld, read, write } from '../support/world.js';

const run = (world, args, how) => world.cli(['run', ...args], { cwd: world.worktree, ...how });

for (const backend of usualOrFull(['local'], DRIVERS)) {
  t.test(`${backend}: run has the command's stdin and status, and leaves nothing`, async (t) => {
    const world = await makeWorld(t, { backend });
    const script = `tr a-z A-Z >said; git add said; git commit -qm "$NOTE"; ${PLANT}; exit 9`;
    const result = await run(world, ['-e', 'NOTE=a b', '--', 'sh', '-c', script], { input: 'hello' });
    t.match(result, { exitCode: 9, stderr: /core.pager/ });
    t.equal(world.git(world.worktree, 'show', '-s', '--format=%s'), 'a b');
    t.equal(read(join(world.worktree, 'said')), 'HELLO');
    t.notOk(isPlanted(world));
    t.same(world.leftovers(), []);
  });
}

t.test('run explains itself', async (t) => {
  const world = await makeWorld(t);
  write(join(world.worktree, 'web', 'file'), 'in web');
  t.equal((await run(world, ['-wweb', '--', 'cat', 'file'])).stdout, 'in web');
  const port = await listen(t, createServer());
  for (const [args, exitCode, stderr] of [
    [[], 2, /needs a command, or a terminal/],
    [['npm', '--version'], 2, /Write: agor-sandbox run -- npm --version/],
    [['web', 'ls', '-la'], 2, /Write: agor-sandbox run web -- ls -la/],
    [['missing', '--', 'true'], 4, /missing is not a folder/],
    [['-w', 'missing', '--', 'true'], 126, /folder .*missing does not exist in the sandbox/],
    [['--', 'no-such-program'], 127, /no-such-program could not be started/],
    [['--image', 'mine:1', '--', 'true'], 0, /--image has no effect on the local backend/],
    [
      ['--', 'curl', '-sf', `http://host.docker.internal:${port}`],
      22,
      new RegExp(`agor-sandbox allow host.docker.internal:${port}`),
    ],
  ]) {
    t.match(await run(world, args), { exitCode, stderr }, args.join(' '));
  }
  const logs = list(join(world.stateDir, 'logs'));
  t.match(await run(world, ['--dry-run', '--', 'touch', 'x']), { stdout: /\[dry-run\] .* -- touch x/ });
  t.same([list(join(world.stateDir, 'logs')), world.leftovers()], [logs, []]);
});

t.test('a killed run is removed, and a live one is listed', async (t) => {
  const world = await makeWorld(t);
  const running = run(world, ['--', 'sh', '-c', 'echo ready; sleep 600']);
  await printed(running, 'ready');
  t.match(JSON.parse((await world.cli(['ps', '--json'])).stdout).sandboxes, [{ kind: 'run', branch: 'feature' }]);
  running.kill('SIGKILL');
  t.same(await world.untilClean(), []);
});

t.test("an agent gets its program, its API and its last conversation, and no key of the user's", async (t) => {
  const world = await makeWorld(t);
  const script = 'echo turn >>~/.claude/history; cat $CLAUDE_CONFIG_DIR/history ~/.claude/CLAUDE.md; env';
  write(join(world.root, 'bin', 'claude'), `#!/bin/sh\n${script}\n`, 0o755);
  write(join(world.home, '.claude', 'CLAUDE.md'), 'my own rules');
  const env = { ANTHROPIC_API_KEY: 'sk-ant-a-real-value', OTHER_TOKEN: 'another-value' };
  await run(world, ['--', 'claude'], { env });
  const { stdout } = await run(world, ['--', 'claude'], { env });
  t.match(stdout, /^turn\nturn\nmy own rules.*ANTHROPIC_API_KEY=fake_value_/s);
  t.notMatch(stdout, /a-real-value|another-value/);
  const allowed = async (command) =>
    JSON.parse((await run(world, ['--dry-run', '--json', '--', command])).stdout).boxes[0].allow;
  t.ok((await allowed('claude')).includes('api.anthropic.com'));
  t.notOk((await allowed('sh')).includes('api.anthropic.com'));
});
