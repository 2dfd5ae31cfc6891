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

const config = (world) => read(join(world.gitDir, 'config'));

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

t.test('preferences that an editor or the user sets under a live task stop no upkeep, and stay', async (t) => {
  const world = await makeQuickWorld(t);
  world.git(world.repo, 'remote', 'add', 'origin', 'https://git.example.test/app.git');
  const task = await world.liveTask();
  for (const setting of Object.entries({
    'branch.feature.github-pr-owner-number': 'acme#app#12',
    'branch.feature.gk-last-accessed': '2026-01-02T03:04:05.678Z',
    'branch.feature.stgit.stackformatversion': '2',
    'remote.origin.glab-resolved': 'base',
    'remote.origin.followRemoteHEAD': 'never',
    'status.showUntrackedFiles': 'all',
    'feature.manyFiles': 'true',
    'diff.ignoreSubmodules': 'dirty',
    'submodule.fetchJobs': '4',
    'maintenance.strategy': 'incremental',
    'http.version': 'HTTP/1.1',
    'blame.ignoreRevsFile': '.git-blame-ignore-revs',
  }))
    world.git(world.repo, 'config', ...setting);
  const wanted = config(world);
  t.match(await world.upkeep('git status --short'), { exitCode: 0, stderr: /^$/ });
  t.notMatch((await task.finish()).stderr, 'git guard');
  t.equal(config(world), wanted);
});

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

t.test("upkeep disarms a live task's setting and leaves it to the task", async (t) => {
  const world = await makeQuickWorld(t);
  const task = await world.liveTask('git config core.hooksPath .husky', { rest: 'git config core.hooksPath' });
  t.match(await world.upkeep('git config core.hooksPath'), { exitCode: 0, stdout: '/dev/null' });
  const { stdout, stderr } = await task.finish();
  t.match(stdout, /\.husky$/);
  t.notMatch(config(world), 'husky');
  await execa('sh', ['-c', /To put it back: (.*)/.exec(stderr)[1]]);
  t.match(config(world), 'husky', 'the command in the message puts it back');
});

t.test('a box is a writer only while a command runs', async (t) => {
  const world = await makeBoxWorld(t);
  const id = (await world.create()).box_id;
  t.match(await world.sh(id, 'git config core.hooksPath mine'), { exitCode: 0, stderr: /reverted "core.hookspath"/ });
  t.notMatch(config(world), 'mine');
  world.git(world.repo, 'config', 'core.editor', 'nano');
  await world.sh(id, 'true');
  await world.box(['stop', id]);
  t.match(config(world), 'nano');
});

t.test('what upkeep sets during a task stays, and what the task set meanwhile does not', async (t) => {
  const world = await makeQuickWorld(t);
  world.git(world.repo, 'remote', 'add', 'origin', 'https://old.example.test/app.git');
  const task = await world.liveTask('git config core.pager planted');
  const realign = 'git remote set-url origin https://new.example.test/app.git';
  t.equal((await world.upkeep(realign, world.repo, 'git.repo.realign-origin')).exitCode, 0);
  await task.finish();
  t.match(config(world), 'new.example.test');
  t.notMatch(config(world), 'planted');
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

t.test("a line in one task's alternates is undone, and a sibling launches", async (t) => {
  const world = await makeQuickWorld(t);
  const [sibling, alternates] = [world.addWorktree('sibling'), join(world.gitDir, 'objects/info/alternates')];
  const task = await world.liveTask(`echo ${world.dataHome} > ${alternates}`);
  t.match(await world.inGuest('echo ran', { cwd: sibling }), { exitCode: 0, stdout: 'ran', stderr: /alternates/ });
  t.notOk(existsSync(alternates));
  await task.finish();
});

t.test('what LFS records after a push stays', async (t) => {
  const world = await makeQuickWorld(t);
  const key = 'lfs.https://git.example.test/app.git/info/lfs';
  t.notMatch(
    (await world.inGuest(`git config ${key}.access basic; git config ${key}.locksverify false`)).stderr,
    'guard',
  );
  t.match(config(world), /access = basic\n\tlocksverify = false/);
});

t.test('what cannot be disarmed stops upkeep in its own repository alone', async (t) => {
  const world = await makeQuickWorld(t);
  const elsewhere = world.makeRepo(join(world.dataHome, 'repos/acme/elsewhere'));
  const task = await world.liveTask('git config include.path /tmp/extra');
  t.match(await world.upkeep('echo ran'), { exitCode: 5, stdout: /^$/, stderr: /"include.path".*Stop the task/ });
  t.match(await world.upkeep('echo ran', elsewhere), { exitCode: 0, stdout: 'ran' });
  await task.finish();
  t.equal((await world.upkeep('true')).exitCode, 0);
});

t.test('nested repositories are judged once, and other repositories not at all', async (t) => {
  const world = await makeQuickWorld(t);
  const elsewhere = world.makeRepo(join(world.dataHome, 'repos/acme/elsewhere'));
  const nest = 'git init -q n$n; git -C n$n commit -q --allow-empty -m x';
  const task = await world.liveTask(`for n in $(seq 20); do ${nest}; done; git add . 2>/dev/null`);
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
