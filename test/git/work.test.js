// Ordinary git work goes on as it would with no sandbox. differential.tools.js mixes it at random.
import { join } from 'node:path';
import t from 'tap';
import { makeBoxWorld } from '../box/support.js';
import { privateGit, untilCarried } from '../support/private-git.js';
import { list, read, write } from '../support/world.js';
import { COMMON, commit, makeGitWorld } from './support.js';

const branches = (world) => world.git(world.repo, 'branch', '--format=%(refname:short)').split('\n');
const CONFLICT = `git switch -qc theirs main; echo theirs > README.md; ${commit('added')}; git commit -qam theirs; git switch -q feature
  echo ours > README.md; git commit -qam ours`;

for (const backend of ['local', 'msb']) {
  for (const kind of ['worktree', 'clone']) {
    t.test(`${backend}: a ${kind}'s commit and staged files are on the host while the task runs`, async (t) => {
      const world = await makeGitWorld(t, { backend });
      if (kind === 'clone') {
        world.worktree = world.makeRepo(join(world.dataHome, 'worktrees/clone'));
        world.gitDir = join(world.worktree, '.git');
      }
      const task = await world.liveTask(
        `${commit('work')}; echo a > staged; git add staged; echo b > meant; git add -N meant`,
      );
      await world.untilCommitted('work');
      await untilCarried(world);
      t.equal(await world.sh('git status -s; git reflog -1 --format=%gs'), ' A meant\nA  staged\ncommit: work');
      t.notMatch((await task.finish()).stderr, 'agor-sandbox: git');
      t.strictSame(
        list(join(privateGit(world).gitDir, 'objects')).flatMap((name) =>
          list(join(privateGit(world).gitDir, 'objects', name)),
        ),
        ['alternates'],
      );
    });
  }
}

t.test('a file whose line ends git converts is not rewritten by a reset on the other side', async (t) => {
  const world = await makeGitWorld(t);
  world.git(world.root, 'config', '--global', 'core.autocrlf', 'input');
  const task = await world.liveTask('true', { rest: 'git reset -q --hard' });
  const file = write(join(world.worktree, 'dos.txt'), 'a\r\n');
  await world.sh('git add dos.txt; git commit -qm dos');
  await untilCarried(world);
  await task.finish();
  t.equal(read(file), 'a\r\n');
});

t.test('its own branches and tags are made, rewritten, renamed and deleted, in that turn or a later one', async (t) => {
  const world = await makeGitWorld(t);
  const first = await world.turn(
    `${commit('one')}; git tag -am first v1; git tag v2; git branch a; git branch b; git notes add -m noted`,
  );
  const second = await world.turn(
    'git commit -q --amend -m amended; git branch -m renamed; git branch -D a; git branch -m b b/c; git tag -d v2; git tag -f v1',
  );
  t.strictSame([first.stderr, second.stderr], ['', '']);
  t.strictSame(branches(world), ['b/c', 'main', 'renamed']);
  t.equal(
    await world.sh('git status -sb; git tag; git log -1 --format=%s v1; git notes show b/c'),
    '## renamed\nv1\namended\nnoted',
  );
});

t.test('a detached commit, and "git switch -" on the next turn and on the host', async (t) => {
  const world = await makeGitWorld(t);
  await world.turn(`git switch -q --detach; ${commit('loose')}`);
  t.strictSame([world.subjects()[0], world.subjects('feature')], ['loose', ['first']]);
  await world.turn('git switch -q -; git switch -qc other');
  t.equal(
    await world.sh('git switch -q -; git branch --show-current; git reflog --format=%gs | grep -c loose'),
    'feature\n1',
  );
});

t.test('a main that moves during the turn can be merged and rebased on', async (t) => {
  const world = await makeGitWorld(t);
  const rest = `until git log --format=%s main | grep -q moved; do sleep 0.05; done; git rebase -q main; ! git switch main 2>/dev/null`;
  const task = await world.liveTask(commit('work'), { rest });
  await world.sh(commit('moved'), world.repo);
  t.match(await task.finish(), { exitCode: 0, stderr: /^$/ });
  t.strictSame([world.subjects(), await world.sh('git status -s')], [['work', 'moved', 'first'], '']);
});

t.test('the user commits, stages, switches and runs gc during a turn', async (t) => {
  const world = await makeGitWorld(t);
  const task = await world.liveTask(commit('work'), { rest: `git status -sb; ${commit('more')}` });
  await world.untilCommitted('work');
  await world.sh(`${commit('mine')}; git switch -qc other; echo a > staged; git add staged; git gc -q --prune=now`);
  await untilCarried(world);
  t.match(await task.finish(), { stdout: /## other\nA {2}staged$/, stderr: /^$/ });
  t.strictSame([world.subjects('other'), await world.sh('git status -s')], [['more', 'mine', 'work', 'first'], '']);
});

t.test('commits of the user and the task that cross are joined', async (t) => {
  const world = await makeGitWorld(t);
  const rest = `until git log --format=%s | grep -q mine; do sleep 0.05; done; ${commit('more')}`;
  const task = await world.liveTask(
    `until test -e begin; do echo running; sleep 0.05; done; ${commit('work')}; touch done`,
    { rest },
  );
  process.kill(task.pid, 'SIGSTOP');
  await world
    .sh(`touch begin; until test -e done; do sleep 0.05; done; ${commit('mine')}; rm begin done`)
    .finally(() => process.kill(task.pid, 'SIGCONT'));
  t.match(await task.finish(), { exitCode: 0, stderr: /a merge joins them/ });
  t.equal(await world.sh('git status -s; git ls-tree --name-only HEAD'), 'README.md\nmine\nmore\nwork');
});

t.test('a conflict is still there next turn, and for the user', async (t) => {
  const world = await makeGitWorld(t);
  await world.turn(`${CONFLICT}; git merge -q theirs || true`);
  t.equal(
    (await world.turn('git status -s; git rev-parse -q --verify MERGE_HEAD | wc -l')).stdout,
    'UU README.md\nA  added\n1',
  );
  t.equal(await world.sh('git merge --abort; git status -s'), '');
  await world.turn('! git rev-parse -q --verify MERGE_HEAD; git rebase -q theirs || true');
  await world.sh('echo both > README.md; git add .; git rebase --continue');
  t.equal((await world.turn('git status -sb; git log -2 --format=%s')).stdout, '## feature\nours\ntheirs');
});

t.test('a bisect goes on next turn, and on the host', async (t) => {
  const world = await makeGitWorld(t);
  await world.turn(`for n in 1 2 3 4 5 6 7 8; do ${commit('c$n')}; done; git bisect start HEAD main`);
  await world.turn('git bisect good');
  t.match(
    await world.sh('git bisect run test ! -e c6; git bisect reset 2>&1'),
    /first bad commit.*c6.*Switched to branch 'feature'/s,
  );
});

t.test('its stash is on the host afterwards, and it can pop that later', async (t) => {
  const world = await makeGitWorld(t);
  await world.sh('echo older > README.md; git stash push -qm older');
  await world.turn('echo draft > new; git stash push -qum draft');
  t.equal(await world.sh('git stash list --format=%gs'), 'On feature: draft\nOn feature: older');
  t.match(await world.turn('git stash pop -q; cat new'), { stdout: 'draft', stderr: /^$/ });
  t.equal(await world.sh('git stash list --format=%gs'), 'On feature: older');
});

t.test("its hooks and settings last for its later turns, and the user's hooks run", async (t) => {
  const world = await makeGitWorld(t);
  write(join(world.gitDir, 'hooks/commit-msg'), '#!/bin/sh\necho Checked >> "$1"\n', 0o755);
  await world.turn(`printf '#!/bin/sh\\n! test -e bad\\n' > ${COMMON}/hooks/pre-commit; chmod +x ${COMMON}/hooks/pre-commit
    git config pull.rebase true; git config core.pager own; echo scratch >> ${COMMON}/info/exclude; rm ${COMMON}/hooks/commit-msg`);
  world.git(world.repo, 'config', 'core.pager', 'users');
  const { stdout } = await world.turn(
    `${commit('good')}; ${commit('bad')} || git config pull.rebase; git config core.pager`,
  );
  t.strictSame([stdout, world.subjects()], ['true\nusers', ['good Checked', 'first']]);
  t.equal(await world.sh('touch scratch; git commit -qm mine; git status -s; git config pull.rebase || true'), '');
  const other = await world.turn(`${commit('bad')}; git config pull.rebase || true`, {
    cwd: world.addWorktree('other'),
  });
  t.equal(other.stdout, '', 'another branch has neither');
});

t.test('tracking and a new remote on the network reach the host, and nothing else of the config', async (t) => {
  const world = await makeGitWorld(t);
  await world.turn(`git remote add fork git@git.example.test:me/app.git; git config branch.feature.remote fork; git config branch.main.remote fork
    git remote add origin https://git.example.test/app.git; git remote add near ./near; git config remote.fork.uploadpack planted
    git remote add wide https://git.example.test/wide.git; git config remote.wide.fetch '+refs/heads/*:refs/heads/*'`);
  t.strictSame((await world.sh('git config --local --get-regexp "^(remote|branch)" | sort')).split('\n'), [
    'branch.feature.remote fork',
    'remote.fork.fetch +refs/heads/*:refs/remotes/fork/*',
    'remote.fork.url git@git.example.test:me/app.git',
    'remote.wide.url https://git.example.test/wide.git',
  ]);
});

t.test('a file that is staged again with other line ends is not changed on the host', async (t) => {
  const world = await makeGitWorld(t);
  world.git(world.repo, 'config', 'core.autocrlf', 'input');
  await world.turn("printf 'hello\\r\\n' > README.md; git add README.md 2>/dev/null");
  t.equal(await world.sh('git status -s'), '');
});

t.test("a scratch repository in /tmp is not the task's own", async (t) => {
  const world = await makeGitWorld(t);
  t.equal(
    (await world.turn(`git init -q /tmp/own; cd /tmp/own; ${commit('scratch')}; git log --format=%s`)).stdout,
    'scratch',
  );
  t.strictSame(world.subjects(), ['first']);
});

t.test('two sessions in one worktree share one git directory', async (t) => {
  const world = await makeGitWorld(t);
  const first = await world.liveTask(commit('one'), { rest: commit('three') });
  await world.turn(commit('two'));
  await first.finish();
  t.strictSame([world.subjects(), world.leftovers()], [['three', 'two', 'one', 'first'], []]);
});

t.test("a box's commands see the host's commits, and the host theirs", async (t) => {
  const world = await makeBoxWorld(t);
  const id = (await world.create()).box_id;
  await world.sh(id, commit('one'));
  world.git(world.worktree, 'commit', '-q', '--allow-empty', '-m', 'two');
  t.equal((await world.sh(id, 'git log --format=%s')).stdout, 'two\none\nfirst');
});

t.test('a worktree that is made anew at the same path has nothing of the old one', async (t) => {
  const world = await makeGitWorld(t);
  await world.turn('git config core.pager old; echo a > staged; git add staged');
  await world.sh(
    `git worktree remove --force ${world.worktree}; git worktree add -q ${world.worktree} feature`,
    world.repo,
  );
  t.equal((await world.turn('git status -s; git config core.pager || true')).stdout, '');
});

t.test('a task that may only read gets no git directory of its own', async (t) => {
  const world = await makeGitWorld(t);
  const { stdout } = await world.inGuest('git log --format=%s; git branch new || echo refused', {
    principalBranchAccess: 'read',
  });
  t.strictSame(
    [stdout, list(join(world.stateDir, 'git')), read(join(world.worktree, 'README.md'))],
    ['first\nrefused', [], 'hello\n'],
  );
});
