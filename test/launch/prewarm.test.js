import { join } from 'node:path';
import t from 'tap';
import { usualOrFull } from '../support/breadth.js';
import { PLANT } from '../support/plants.js';
import { readySpare, spares, stopSpares, warmWorld } from '../support/spares.js';
import { until } from '../support/wait.js';
import { tokenFor, write } from '../support/world.js';

/** Prints a path with the sandbox's name in it. */
const WHERE = 'echo "$AGOR_SANDBOX_CONTEXT"';

for (const backend of usualOrFull(['msb'], ['msb', 'sbx'])) {
  t.test(`${backend}: the next prompt runs in a fresh sandbox that was made ahead`, async (t) => {
    const world = await warmWorld(t, backend);
    await world.inGuest('touch /tmp/used ~/kept');
    const spare = await readySpare(world);
    const before = world.acq.calls().length;
    const second = await world.inGuest(
      `${WHERE}; ls /tmp/used 2>/dev/null; cat ~/kept 2>&1; ${PLANT}; git commit -q --allow-empty -m warm`,
    );
    t.match(second, { exitCode: 0, stdout: /^\S+context.md$/, stderr: /git guard: .*core.pager/ });
    t.equal(world.git(world.worktree, 'log', '-1', '--format=%s'), 'warm');
    const steps = world.acq
      .calls()
      .slice(before)
      .map(({ step }) => step);
    t.same(
      steps.slice(0, steps.indexOf('rm')).filter((step) => /create|exec/.test(step)),
      [],
      'nothing is made or started',
    );
    t.match(second.stdout, spare.name);
    t.notOk(world.acq.sandboxes().includes(spare.name), 'it is removed after its one task');
    await readySpare(world, spare.name);
    t.same(await stopSpares(world), []);
  });
}

t.test('a spare goes to one task only', async (t) => {
  const world = await warmWorld(t);
  await world.inGuest('true');
  const { name } = await readySpare(world);
  const results = await Promise.all(
    [1, 2, 3, 4].map(() => world.inGuest(`${WHERE}; sleep 1`, {}, ['--prewarm', '1s'])),
  );
  t.same(
    results.map(({ exitCode }) => exitCode),
    [0, 0, 0, 0],
  );
  t.equal(results.filter(({ stdout }) => stdout.includes(name)).length, 1);
  t.equal(new Set(results.map(({ stdout }) => stdout)).size, 4);
  t.same(await world.untilClean(), [], 'and those that nobody claims go when their time is up');
});

t.test('a spare that differs in any way is not claimed', async (t) => {
  const world = await warmWorld(t);
  const changes = {
    'allow list': () => world.inGuest(WHERE, {}, ['--allow', 'npm']),
    image: () => world.inGuest(WHERE, {}, ['--image', 'other:1']),
    mounts: () => world.inGuest(WHERE, { principalBranchAccess: 'read' }),
    key: () => world.inGuest(WHERE, {}, ['--usai-key-file', write(join(world.home, 'next-key'), 'the-next-key')]),
    user: () => world.launch(world.payload({ script: WHERE }, { sessionToken: tokenFor('user-2') })),
  };
  for (const what of usualOrFull(['mounts', 'key', 'user'], Object.keys(changes))) {
    await world.inGuest('true');
    const { name } = await readySpare(world);
    const { stdout } = await changes[what]();
    t.match(stdout, 'context.md');
    t.notMatch(stdout, name, what);
    await until('its own spare is ready', () => spares(world).some((each) => each.name !== name && each.spare.ready));
    t.same(await stopSpares(world), []);
  }
});

t.test('spares are capped, and go before their branch does', async (t) => {
  const world = await warmWorld(t);
  const branches = ['a', 'b', 'c', 'd', 'e'].map((name) => world.addWorktree(name));
  for (const cwd of branches) {
    await world.inGuest('true', { cwd });
    await until('its spare is ready', () =>
      spares(world).some(({ worktree, spare }) => worktree === cwd && spare.ready),
    );
  }
  t.same(
    spares(world)
      .map(({ worktree }) => worktree)
      .sort(),
    branches.slice(1),
    'the oldest made room',
  );
  await world.launch({ command: 'git.branch.remove', params: { branchPath: branches[1] } });
  t.equal(world.acq.sandboxes().length, 3);
  t.same(await stopSpares(world), []);
});
