// Repositories of other shapes: submodules, and shallow, partial, sparse and SHA-256 clones.
import { join } from 'node:path';
import t from 'tap';
import { list, write } from '../support/world.js';
import { commit, makeGitWorld } from './support.js';

const FILE = '-c protocol.file.allow=always';

/** A repository that the guest can read and push to, with three commits. */
async function addFar(world) {
  const far = world.makeRepo(join(world.root, 'far'));
  await world.sh(
    `mkdir a b; ${commit('a/one')}; ${commit('b/two')}; git config uploadpack.allowFilter true; git switch -q --detach`,
    far,
  );
  world.configure({ mount: [far] });
  return far;
}

async function cloneOf(world, flags) {
  const far = await addFar(world);
  world.worktree = join(world.dataHome, 'worktrees/clone');
  await world.sh(`git clone -q -b main ${flags} file://${far} ${world.worktree}`, world.root);
  return { cwd: world.worktree, far };
}

for (const backend of ['local', 'msb']) {
  t.test(`${backend}: a submodule that the task adds works on the host and in later turns`, async (t) => {
    const world = await makeGitWorld(t, { backend });
    const far = await addFar(world);
    const added = await world.turn(
      `git ${FILE} submodule -q add -b main file://${far} lib/far; git commit -qm added; git -C lib/far config core.pager own`,
    );
    t.notMatch(added.stderr, 'agor-sandbox: git');
    t.equal(
      await world.sh(
        'git status -s; git -C lib/far status -s; git -C lib/far config core.pager || git -C lib/far log -1 --format=%s',
      ),
      'b/two',
    );
    await world.sh(commit('mine'), join(world.worktree, 'lib/far'));
    await world.turn(`(cd lib/far; git config core.pager; ${commit('inside')}); git commit -qam moved`);
    t.equal(
      await world.sh('git status -s; git -C lib/far log -2 --format=%s; git -C lib/far fsck --no-dangling 2>&1'),
      'inside\nmine',
    );
  });
}

for (const backend of ['local', 'msb']) {
  t.test(
    `${backend}: a worktree that the agent makes works on the next turn and on the host, and can be removed`,
    async (t) => {
      const world = await makeGitWorld(t, { backend });
      const idea = '.claude/worktrees/idea';
      await world.turn(`git worktree add -q ${idea}; git worktree add -q /tmp/gone`);
      t.equal((await world.turn(`cd ${idea}; ${commit('next')}; git branch --show-current`)).stdout, 'idea');
      t.equal(
        await world.sh(`git log -1 --format=%s; cd ${idea}; git log -1 --format=%s; git status -s`),
        'first\nnext',
      );
      await world.turn(`git worktree remove ${idea}`);
      t.strictSame(list(join(world.gitDir, 'worktrees')), ['feature']);
    },
  );
}

t.test('a worktree that the host made inside takes commits', async (t) => {
  const world = await makeGitWorld(t);
  const inner = world.addWorktree('inner', join(world.worktree, 'inner'));
  await world.turn(`cd inner; ${commit('next')}`);
  t.equal(await world.sh('git status -sb; git log -1 --format=%s', inner), '## inner\nnext');
});

t.test('a submodule that the task checks out, shallow, is whole on the host', async (t) => {
  const world = await makeGitWorld(t);
  const far = await addFar(world);
  await world.sh(`git ${FILE} submodule -q add file://${far} far; git commit -qm added`, world.repo);
  await world.turn(`git merge -q main; git ${FILE} submodule -q update --init --depth 1`);
  t.equal(await world.sh('git status -s; git -C far log --format=%s; git -C far fsck --no-dangling 2>&1'), 'b/two');
  await world.turn('git mv far near; git commit -qm moved');
  t.equal(await world.sh('git status -s; git -C near status -s; git -C near ls-files a'), 'a/one');
});

t.test("a new gitlink reaches the host's index only after the guard", async (t) => {
  const world = await makeGitWorld(t);
  const task = await world.liveTask(
    `git init -q inner; (cd inner; ${commit('x')}); git add inner 2>/dev/null; ${commit('work')}`,
  );
  await world.untilCommitted('work');
  t.equal(await world.sh('git ls-files'), 'README.md\nwork');
  await task.finish();
  t.equal(await world.sh('git ls-files; git status -s'), 'README.md\ninner\nwork');
});

t.test('a shallow clone takes commits, and gets longer but never shorter', async (t) => {
  const world = await makeGitWorld(t);
  const { cwd } = await cloneOf(world, '--depth 1');
  await world.turn(`${commit('work')}; git fetch -q --deepen 1`, { cwd });
  t.strictSame(world.subjects(), ['work', 'b/two', 'a/one']);
  await world.turn('git fetch -q --depth 1', { cwd });
  t.equal(world.subjects().length, 3);
  await world.turn('git fetch -q --unshallow', { cwd });
  t.equal(
    await world.sh('git rev-parse --is-shallow-repository; git rev-list --count HEAD; git fsck --no-dangling 2>&1'),
    'false\n4',
  );
});

t.test('a partial, sparse clone fetches what it needs, and the host gets that too', async (t) => {
  const world = await makeGitWorld(t);
  const { cwd, far } = await cloneOf(world, '--filter=blob:none --sparse');
  await world.sh(`git switch -q main; ${commit('b/three')}; git switch -q --detach`, far);
  await world.turn(`git pull -q; git sparse-checkout add a; ${commit('a/work')}`, { cwd });
  await world.sh(`mv ${far} ${far}-gone`);
  t.equal(
    await world.sh('git status -s; git show HEAD:a/one; git sparse-checkout list; git ls-files -t b'),
    'a/one\na\nS b/three\nS b/two',
  );
});

t.test('push -u, and --force-with-lease on a later turn', async (t) => {
  const world = await makeGitWorld(t);
  const { cwd, far } = await cloneOf(world, '');
  await world.turn(`git switch -qc topic; ${commit('work')}; git push -qu origin topic`, { cwd });
  await world.turn('git commit -q --amend -m amended; git push -q --force-with-lease', { cwd });
  t.strictSame(
    [await world.sh('git status -sb'), world.subjects('topic', far)[0]],
    ['## topic...origin/topic', 'amended'],
  );
});

for (const [name, setUp] of Object.entries({
  'SHA-256': 'git init -qb main --object-format=sha256',
  'a split index': 'git init -qb main; git config core.splitIndex true',
  'an index of version 4': 'git init -qb main; git config index.version 4',
})) {
  t.test(`${name}, from the first commit on`, async (t) => {
    const world = await makeGitWorld(t);
    const cwd = join(write(join(world.dataHome, 'worktrees/new/empty'), ''), '..');
    await world.sh(setUp, cwd);
    await world.turn(`git add empty; ${commit('one')}`, { cwd });
    await world.sh(commit('two'), cwd);
    await world.turn(`git rm -q one; ${commit('three')}`, { cwd });
    t.equal(
      await world.sh('git status -s; git ls-files; git log --format=%s', cwd),
      'empty\nthree\ntwo\nthree\ntwo\none',
    );
  });
}

t.test("in a bare repository's worktree, the branch that its HEAD names is free", async (t) => {
  const world = await makeGitWorld(t);
  const [bare, cwd] = [join(world.dataHome, 'repos/bare.git'), join(world.dataHome, 'worktrees/of-bare')];
  await world.sh(`git clone -q --bare . ${bare}; git -C ${bare} worktree add -q ${cwd} feature`, world.repo);
  await world.turn(`git switch -q main; ${commit('work')}`, { cwd });
  t.equal(world.subjects('main', bare)[0], 'work');
});
