// What a guest with sudo takes from a git directory comes back.
import { existsSync, rmSync } from 'node:fs';
import { join, relative } from 'node:path';
import t from 'tap';
import { list, makeQuickWorld, read, write } from '../support/world.js';
import { withTools, workOnHost } from './support.js';

t.test('msb: records that a guest with sudo pruned or changed are put back', async (t) => {
  const world = await makeQuickWorld(t, { backend: 'msb', acq: { rootUnmounts: true } });
  const [pruned, changed] = ['pruned', 'changed'].map((name) => world.addWorktree(name));
  const script = `git config extensions.worktreeConfig true; rm -r $COMMON/worktrees/pruned
    git config -f $COMMON/worktrees/changed/config.worktree core.fsmonitor "$RUN"`;
  await world.inGuest(withTools(world, script));
  t.equal(world.git(pruned, 'status', '--short'), '');
  t.same(await workOnHost(world, [pruned, changed]), []);
  t.notOk(existsSync(join(world.root, 'ran')));
});

t.test('msb: a pruned record comes back with a relative path, and with the reftable that holds its HEAD', async (t) => {
  const world = await makeQuickWorld(t, { backend: 'msb', acq: { rootUnmounts: true } });
  // As git 2.48 and later can write them.
  const [pruned, compacted] = ['pruned', 'compacted'].map((name) => {
    const [worktree, record] = [world.addWorktree(name), join(world.gitDir, 'worktrees', name)];
    write(join(record, 'gitdir'), `${relative(record, worktree)}/.git\n`);
    rmSync(join(record, 'reftable'), { recursive: true, force: true });
    write(join(record, 'reftable', '0x01-0x01-a.ref'), 'first');
    write(join(record, 'reftable', 'tables.list'), '0x01-0x01-a.ref\n');
    return join(record, 'reftable');
  });
  const { stderr } = await world.inGuest(
    withTools(
      world,
      `rm -r $COMMON/worktrees/pruned; cd ${compacted}; mv 0x01-0x01-a.ref 0x01-0x02-b.ref; echo 0x01-0x02-b.ref >tables.list`,
    ),
  );
  const files = (folder) => list(folder).map((name) => [name, read(join(folder, name))]);
  t.same(Object.fromEntries(files(pruned)), { '0x01-0x01-a.ref': 'first', 'tables.list': '0x01-0x01-a.ref\n' });
  t.same(list(compacted), ['0x01-0x02-b.ref', 'tables.list'], "git's own replacing of tables is left alone");
  t.notMatch(stderr, 'compacted');
});

t.test("msb: a neighbour's index that a guest with sudo damaged is reported and rebuilt", async (t) => {
  const world = await makeQuickWorld(t, { backend: 'msb', acq: { rootUnmounts: true } });
  const other = world.addWorktree('other');
  write(join(other, 'README.md'), 'edited\n');
  const { stderr } = await world.inGuest(withTools(world, 'echo junk > $COMMON/worktrees/other/index'));
  t.match(stderr, /rebuilt the damaged .*other\/index/);
  t.equal(world.git(other, 'status', '--short'), ' M README.md');
});

t.test("msb: a clone's git directory that was moved aside comes back with its commits", async (t) => {
  const world = await makeQuickWorld(t, { backend: 'msb', acq: { rootUnmounts: true } });
  const cwd = world.makeRepo(join(world.dataHome, 'worktrees/clone'));
  await world.inGuest(
    withTools(world, 'git config core.fsmonitor "$RUN"; mv .git aside; echo "gitdir: aside" > .git'),
    { cwd },
  );
  t.same(await workOnHost(world, [cwd]), []);
  t.match(world.git(cwd, 'log', '--format=%s'), "the agent's work");
  t.notOk(existsSync(join(world.root, 'ran')));
});
