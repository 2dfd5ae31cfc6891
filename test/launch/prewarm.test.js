import { join } from 'node:path';
import t from 'tap';
import { usualOrFull } from '../support/breadth.js';
import { until } from '../support/wait.js';
import { makeQuickWorld, tokenFor, write } from '../support/world.js';

const spares = (world) => world.leases().filter(({ kind }) => kind === 'spare');
const readySpare = (world, not) =>
  until('a spare is ready', () => spares(world).find(({ name, spare }) => spare.ready && name !== not));
const ranIn = (world) =>
  world.acq
    .calls()
    .filter(({ step }) => step === 'exec')
    .map(({ argv }) => argv.find((word) => word.startsWith('agor-')));

async function warmWorld(t, backend = 'msb') {
  const world = await makeQuickWorld(t, { backend, settings: { prewarm: '10m' } });
  /** Ends the keepers, as a shutdown would. */
  world.stopSpares = async () => {
    await until(
      'every keeper has its lease',
      () => spares(world).length > 0 && spares(world).every(({ spare }) => spare.ready),
    );
    for (const { owner } of spares(world)) process.kill(owner.pid, 'SIGKILL');
    return world.untilClean();
  };
  return world;
}

for (const backend of usualOrFull(['msb'], ['msb', 'sbx'])) {
  t.test(`${backend}: the next prompt runs in a fresh sandbox that was made ahead`, async (t) => {
    const world = await warmWorld(t, backend);
    await world.inGuest('touch /tmp/used ~/kept');
    const spare = await readySpare(world);
    const before = world.acq.calls().length;
    const second = await world.inGuest(
      'ls /tmp/used 2>/dev/null; cat ~/kept 2>&1; git config core.hooksPath x; git commit -q --allow-empty -m warm',
    );
    t.match(second, { exitCode: 0, stdout: /^$/, stderr: /git guard: reverted "core.hookspath"/ });
    t.match(
      world.acq
        .calls()
        .slice(before)
        .find(({ step }) => !['secret has', 'secret ls'].includes(step)),
      { step: 'exec' },
      'no create comes before it',
    );
    t.equal(ranIn(world).at(-1), spare.name);
    t.notOk(world.acq.sandboxes().includes(spare.name), 'it is removed after its one task');
    await readySpare(world, spare.name);
    t.same(await world.stopSpares(), []);
  });
}

t.test('a spare goes to one task only', async (t) => {
  const world = await warmWorld(t);
  await world.inGuest('true');
  const { name } = await readySpare(world);
  const results = await Promise.all([1, 2, 3, 4].map(() => world.inGuest('sleep 1', {}, ['--prewarm', '1s'])));
  t.same(
    results.map(({ exitCode }) => exitCode),
    [0, 0, 0, 0],
  );
  t.equal(ranIn(world).filter((used) => used === name).length, 1);
  t.equal(new Set(ranIn(world)).size, 5);
  t.same(await world.untilClean(), [], 'and those that nobody claims go when their time is up');
});

t.test('a spare that differs in any way is not claimed', async (t) => {
  const world = await warmWorld(t);
  const changes = {
    'allow list': () => world.inGuest('true', {}, ['--allow', 'npm']),
    image: () => world.inGuest('true', {}, ['--image', 'other:1']),
    mounts: () => world.inGuest('true', { principalBranchAccess: 'read' }),
    key: () => world.inGuest('true', {}, ['--usai-key-file', write(join(world.home, 'next-key'), 'the-next-key')]),
    user: () => world.launch(world.payload({ script: 'true' }, { sessionToken: tokenFor('user-2') })),
  };
  for (const what of usualOrFull(['mounts', 'key', 'user'], Object.keys(changes))) {
    await world.inGuest('true');
    const { name } = await readySpare(world);
    t.equal((await changes[what]()).exitCode, 0);
    t.not(ranIn(world).at(-1), name, what);
    await readySpare(world, name);
    t.same(await world.stopSpares(), []);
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
  t.same(await world.stopSpares(), []);
});
