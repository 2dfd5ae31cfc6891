import { rmSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { write } from '../support/world.js';
import { makeBoxWorld } from './support.js';

t.test('in a subfolder git works, and commands start there', async (t) => {
  const world = await makeBoxWorld(t);
  const cwd = join(world.worktree, 'web');
  write(join(cwd, 'src', 'index.js'), '');
  const script = ['--', 'sh', '-c', 'git add . && git commit -q --allow-empty -m work && git rev-parse --show-prefix'];
  t.match(await world.cli(['run', ...script], { cwd }), { exitCode: 0, stdout: /^web\/$/, stderr: /^$/ });
  t.equal(world.git(world.worktree, 'log', '-1', '--format=%s'), 'work');
  await world.create(cwd, '--label', 'dev');
  t.equal((await world.box(['exec', 'dev', '-w', 'src', ...script])).stdout, 'web/src/');
  const { plan } = await world.json(['fanout', cwd, '--count', '1', '--wait', ...script]);
  t.match((await world.box(['plans', 'output', plan.id ?? plan.plan_id])).stdout, /^web\/$/m);
});

t.test('a home that is kept in git is not the top of a folder in it', async (t) => {
  const world = await makeBoxWorld(t);
  world.git(world.home, 'init', '-q');
  const cwd = join(write(join(world.home, 'notes', 'one'), ''), '..');
  t.match(await world.cli(['run', '--', 'sh', '-c', 'ls; ! test -e ../.git'], { cwd }), {
    exitCode: 0,
    stdout: /^one$/,
  });
});

t.test(
  'with no acq and no settings, run, boxes and init choose local and say so, and the launcher does not',
  async (t) => {
    const world = await makeBoxWorld(t);
    rmSync(join(world.home, '.config', 'agor-sandbox', 'config.yaml'));
    const stderr = /acq is not installed, so this uses the local backend/;
    const cli = (...args) => world.cli(args, { cwd: world.worktree });
    t.match(await cli('run', '--', 'git', 'status'), { exitCode: 0, stdout: 'On branch feature', stderr });
    t.match(await cli('box', 'create', '--json'), { exitCode: 0, stdout: /"backend": ?"local"/, stderr });
    t.match(await cli('init'), { exitCode: 0, stdout: '--backend local', stderr });
    const refusal = { exitCode: 3, stderr: /acq was not found/ };
    t.match(await cli('run', '--backend', 'auto', '--', 'true'), refusal);
    t.match(await cli('run', '--acq-bin', '/no/acq', '--', 'true'), refusal);
    t.match(await world.launch(world.payload(), ['--executor', world.executor]), refusal);
  },
);

t.test("a shell's prompt says that it is in a sandbox", async (t) => {
  const world = await makeBoxWorld(t);
  for (const shell of ['bash', 'sh']) {
    const { stdout } = await world.cli(['run', '-it', '--', shell], { cwd: world.worktree, input: 'exit\n' });
    t.match(stdout, '(sandbox) ', shell);
  }
});
