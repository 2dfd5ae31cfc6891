// The guard leaves alone whatever is not a plant.
import { chmodSync, existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { makeBoxWorld } from '../box/support.js';
import { usualOrFull } from '../support/breadth.js';
import { makeOrdinaryUser } from '../support/users.js';
import { printed } from '../support/wait.js';
import { list, makeQuickWorld, read, write } from '../support/world.js';

for (const backend of usualOrFull(['local'], ['local', 'msb'])) {
  t.test(`${backend}: what the operator does to checkouts under a live task stays done`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    const [removed, moved] = ['removed', 'moved'].map((name) => world.addWorktree(name));
    world.git(world.worktree, 'commit', '-q', '--allow-empty', '-m', 'release');
    world.git(world.repo, 'branch', 'release', 'feature');
    const task = await world.liveTask();
    world.git(world.repo, 'switch', '-q', 'release');
    world.git(world.repo, 'reset', '-q', '--hard');
    world.git(world.repo, 'worktree', 'remove', '--force', removed);
    world.git(world.repo, 'worktree', 'move', moved, `${moved}-on`);
    t.match(await world.upkeep('git status --short'), { exitCode: 0, stderr: /^$/ });
    t.notMatch((await task.finish()).stderr, 'git guard');
    t.equal(world.git(world.repo, 'status', '--short', '--branch'), '## release');
    t.equal(world.git(`${moved}-on`, 'status', '--short', '--branch'), '## moved');
    t.same(list(join(world.gitDir, 'worktrees')), ['feature', 'moved']);
  });

  t.test(`${backend}: the task's own worktree stays removed`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    const task = await world.liveTask();
    world.git(world.repo, 'worktree', 'remove', '--force', world.worktree);
    await task.finish();
    t.notOk(existsSync(world.worktree));
    world.git(world.repo, 'worktree', 'add', '-q', world.worktree, 'feature');
    t.same(world.leftovers(), []);
  });
}

t.test('a plant follows a worktree that the host moved', async (t) => {
  const world = await makeQuickWorld(t);
  const task = await world.liveTask('git init -q inner; git -C inner config core.fsmonitor planted');
  world.git(world.repo, 'worktree', 'move', world.worktree, `${world.worktree}-on`);
  await task.finish();
  t.notOk(existsSync(world.worktree));
  t.notMatch(read(`${world.worktree}-on/inner/.git/config`), 'planted');
});

t.test("upkeep during a task's rebase leaves its commands to run", async (t) => {
  const world = await makeQuickWorld(t);
  const test = 'echo run >> runs; echo testing; until test -e go; do sleep 0.05; done';
  const running = world.inGuest(
    `for n in 1 2 3; do git commit -q --allow-empty -m $n; done; git rebase -q --exec '${test}' HEAD~3`,
  );
  await printed(running, 'testing');
  t.equal((await world.upkeep('git ls-files', world.worktree, 'branch.files.list')).exitCode, 0);
  write(join(world.worktree, 'go'), '');
  t.equal((await running).exitCode, 0);
  t.equal(read(join(world.worktree, 'runs')), 'run\nrun\nrun\n');
});

t.test('a merge that brings a bare repository as a fixture leaves a clean tree', async (t) => {
  const world = await makeQuickWorld(t);
  const fixture = join(world.repo, 'fixtures', 'bare.git');
  world.git(world.repo, 'clone', '-q', '--bare', '.', fixture);
  world.git(fixture, 'config', 'core.pager', 'less -R');
  write(join(fixture, 'refs', 'keep'), '');
  write(join(fixture, 'hooks', 'update'), '#!/bin/sh\n', 0o755);
  world.git(world.repo, 'add', '.');
  world.git(world.repo, 'commit', '-qm', 'fixture');
  t.notMatch((await world.inGuest('git merge -q main')).stderr, 'git guard');
  t.equal(world.git(world.worktree, 'status', '--short'), '');
  t.ok(existsSync(join(world.worktree, 'fixtures/bare.git/hooks/update')));
});

t.test("another user's private folder in the worktree has no effect", async (t) => {
  const world = await makeQuickWorld(t);
  const user = makeOrdinaryUser(world);
  const data = join(world.worktree, 'pgdata');
  mkdirSync(data, { mode: 0o700 });
  const task = await world.liveTask();
  write(join(data, 'wal'), 'changed');
  chmodSync(data, 0o700);
  t.equal((await world.upkeep('id -u')).stdout, String(user));
  t.notMatch((await task.finish()).stderr, 'git guard');
  t.same([read(join(data, 'wal')), world.leftovers()], ['changed', []]);
});

const NESTED = 'git init -q inner; git -C inner commit -q --allow-empty -m x';

/** A worktree whose index names a nested repository, so that host git enters that. */
async function withGitlink(t) {
  const world = await makeQuickWorld(t);
  await world.inGuest(`${NESTED}; git add . 2>/dev/null; git commit -qm nested`);
  return world;
}

t.test("upkeep disarms a live task's setting in a nested repository, and leaves it to the task", async (t) => {
  const world = await withGitlink(t);
  const task = await world.liveTask('git -C inner config core.pager mine', { rest: 'git -C inner config core.pager' });
  t.match(await world.upkeep('git -C inner config core.pager'), { exitCode: 0, stdout: /^cat$/ });
  const { stdout, stderr } = await task.finish();
  const config = () => read(join(world.worktree, 'inner/.git/config'));
  t.match(stdout, /mine$/);
  t.notMatch(config(), 'mine');
  await execa('sh', ['-c', /To put it back: (.*)/.exec(stderr)[1]]);
  t.match(config(), 'mine', 'the command in the message puts it back');
});

t.test('what cannot be disarmed stops upkeep in its own repository alone', async (t) => {
  const world = await withGitlink(t);
  const elsewhere = world.makeRepo(join(world.dataHome, 'repos/acme/elsewhere'));
  const task = await world.liveTask('git -C inner config include.path /tmp/extra');
  t.match(await world.upkeep('echo ran'), { exitCode: 5, stdout: /^$/, stderr: /"include.path".*Stop the task/ });
  t.match(await world.upkeep('echo ran', elsewhere), { exitCode: 0, stdout: 'ran' });
  await task.finish();
  t.equal((await world.upkeep('true')).exitCode, 0);
});

t.test('a box is a writer only while a command runs', async (t) => {
  const world = await makeBoxWorld(t);
  const id = (await world.create()).box_id;
  t.match(await world.sh(id, `${NESTED}; git -C inner config core.pager mine`), { stderr: /reverted "core.pager"/ });
  world.git(join(world.worktree, 'inner'), 'config', 'core.editor', 'nano');
  await world.sh(id, 'true');
  await world.box(['stop', id]);
  t.match(read(join(world.worktree, 'inner/.git/config')), 'nano');
});

t.test('nested repositories are judged once, and other repositories not at all', async (t) => {
  const world = await makeQuickWorld(t);
  const elsewhere = world.makeRepo(join(world.dataHome, 'repos/acme/elsewhere'));
  const nest = 'git init -q n$n; git -C n$n commit -q --allow-empty -m x';
  await world.inGuest(`for n in $(seq 20); do ${nest}; done; git add . 2>/dev/null`);
  const task = await world.liveTask();
  const calls = join(world.root, 'calls');
  write(join(world.root, 'bin', 'git'), `#!/bin/sh\necho >> ${calls}\nexec /usr/bin/git "$@"\n`, 0o755);
  const count = async (cwd) => {
    write(calls, '');
    await world.upkeep('true', cwd);
    return read(calls).length;
  };
  t.equal(await count(elsewhere), 0);
  t.ok((await count(world.worktree)) >= 20);
  t.equal(await count(world.worktree), 0);
  await task.finish();
});
