// A commit survives whatever ends its launcher, and whatever keeps the host from taking it.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { processesMentioning, until } from '../support/wait.js';
import { write } from '../support/world.js';
import { commit, makeGitWorld } from './support.js';

/** A live task with a commit that no pass has seen, since its launcher is stopped. */
async function withUncarried(world) {
  const task = await world.liveTask(
    `until test -e begin; do echo running; sleep 0.05; done; ${commit('work')}; touch done`,
  );
  process.kill(task.pid, 'SIGSTOP');
  await world.sh('touch begin; until test -e done; do sleep 0.05; done; rm begin done');
  return task;
}

t.test('after SIGKILL the watchdog makes the last pass', async (t) => {
  const world = await makeGitWorld(t);
  const task = await withUncarried(world);
  t.strictSame(world.subjects(), ['first']);
  process.kill(task.pid, 'SIGKILL');
  t.strictSame([await world.untilClean(), world.subjects()[0], await world.sh('git status -s')], [[], 'work', '']);
});

t.test('after SIGKILL of the watchdog too, the next command does', async (t) => {
  const world = await makeGitWorld(t);
  const task = await withUncarried(world);
  const watchdog = processesMentioning(world.root).find(({ argv }) => argv.includes('watchdog'));
  for (const pid of [watchdog.pid, task.pid]) process.kill(pid, 'SIGKILL');
  await until('both have gone', () => !processesMentioning(world.root).some(({ pid }) => pid === watchdog.pid));
  await task.finish();
  t.equal((await world.upkeep('git log -1 --format=%s')).stdout, 'work');
  t.strictSame(await world.untilClean(), []);
});

for (const lock of ['refs/heads/feature.lock', 'worktrees/feature/index.lock']) {
  t.test(`while the host's ${lock} is there, the work waits, and gc carries it afterwards`, async (t) => {
    const world = await makeGitWorld(t);
    const held = write(join(world.gitDir, lock), '');
    t.match((await world.turn(commit('one'))).stderr, /has not reached the repository yet.*is locked.*agor-sandbox gc/);
    t.equal(
      (await world.turn(`${commit('two')}; git log --format=%s`)).stdout,
      'two\none\nfirst',
      'the next turn has it',
    );
    rmSync(held);
    await world.cli(['gc']);
    t.strictSame(
      [world.subjects(), await world.sh('git status -s'), world.leftovers()],
      [['two', 'one', 'first'], '', []],
    );
  });
}

t.test('the commits of a task whose worktree the user removes stay on its branch', async (t) => {
  const world = await makeGitWorld(t);
  const task = await withUncarried(world);
  await world.sh(`git worktree remove --force ${world.worktree}`, world.repo);
  process.kill(task.pid, 'SIGCONT');
  await task.finish();
  t.strictSame([world.subjects('feature', world.repo)[0], world.leftovers()], ['work', []]);
});
