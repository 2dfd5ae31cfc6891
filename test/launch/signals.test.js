import { existsSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { usualOrFull } from '../support/breadth.js';
import { isPlanted, PLANT } from '../support/plants.js';
import { printed, processesMentioning, until, watchdogsMentioning } from '../support/wait.js';
import { BACKENDS, DRIVERS, list, makeQuickWorld, read, write } from '../support/world.js';

const CODES = { SIGTERM: 143, SIGINT: 130, SIGHUP: 129 };
/** Its argument lets the test find the grandchild, which leaves its process group and ignores SIGTERM. */
const stubborn = (world) =>
  `setsid sh -c 'trap "" TERM; while :; do date >beat; sleep 0.05; done' ${world.root} & echo running; sleep 600`;

for (const backend of usualOrFull(DRIVERS, BACKENDS)) {
  t.test(`${backend}: a signal during the task reaches the executor, then removes everything`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    const all = Object.entries(CODES);
    for (const [signal, exitCode] of world.acq ? usualOrFull(all.slice(0, 1), all) : all) {
      const running = world.inGuest(stubborn(world));
      await printed(running, 'running');
      process.kill(running.pid, signal);
      t.match(await running, { exitCode, stdout: /executor got SIGTERM/ }, signal);
      t.same(world.leftovers(), []);
    }
    t.same(world.daemon.sent('PATCH', '/tasks'), [], 'a stop is not reported as a failure');
  });

  t.test(`${backend}: an executor that ignores SIGTERM is ended anyway`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    const running = world.inGuest(stubborn(world), { ignoresStop: true });
    await printed(running, 'running');
    process.kill(running.pid, 'SIGTERM');
    t.equal((await running).exitCode, 143);
    t.same(world.leftovers(), []);
  });

  t.test(`${backend}: SIGKILL to the launcher or its group leaves nothing`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    for (const sign of [1, -1]) {
      const running = world.launch(world.payload({ script: stubborn(world) }), [], { detached: true });
      await printed(running, 'running');
      const [{ folders }] = world.leases();
      process.kill(sign * running.pid, 'SIGKILL');
      t.same(await world.untilClean(), []);
      t.same(folders.flatMap(list), []);
    }
  });

  t.test(`${backend}: what the task leaves running ends with it`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    t.equal(
      (await world.inGuest(stubborn(world).replace('sleep 600', 'until test -e beat; do sleep 0.05; done'))).exitCode,
      0,
    );
    t.same(world.leftovers(), []);
  });
}

t.test('a signal in the middle of the repair after a task leaves neither its plant nor a baseline', async (t) => {
  const world = await makeQuickWorld(t);
  const [ended, repairing] = [join(world.worktree, 'ended'), join(world.root, 'repairing')];
  const holdUpOnce = `if [ -e ${ended} ] && mkdir ${repairing} 2>/dev/null; then sleep 1; fi`;
  write(join(world.root, 'bin', 'git'), `#!/bin/sh\n${holdUpOnce}\nexec /usr/bin/git "$@"\n`, 0o755);
  const running = world.inGuest(`${PLANT}; touch ended`);
  await until('the guard is at work', () => existsSync(repairing));
  process.kill(running.pid, 'SIGTERM');
  t.equal((await running).exitCode, 143);
  t.same(await world.untilClean(), []);
  t.notOk(isPlanted(world));
});

for (const backend of usualOrFull(['msb'], ['msb', 'sbx'])) {
  t.test(`${backend}: a signal during create, or a failed create, leaves no sandbox and no secret`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    for (const [signal, mode] of [
      ['SIGTERM', 'hang'],
      ['SIGTERM', 'hang-late'],
      ['SIGINT', 'hang-late'],
      ['SIGHUP', 'hang-late'],
    ]) {
      world.acq.fault({ step: 'create', mode, times: 1 });
      const running = world.tryGuest('echo ran');
      await world.acq.reached('create');
      process.kill(running.pid, signal);
      t.match(await running, { exitCode: CODES[signal], stdout: /^$/ }, `${signal} on ${mode}`);
      t.same(world.leftovers(), []);
    }
    world.acq.fault({ step: 'create', mode: 'fail-late' });
    t.match(await world.tryGuest('echo ran'), { exitCode: 6, stderr: /"acq create" failed with exit code 1/ });
    t.same(world.leftovers(), []);
  });
}

t.test("Agor's SIGTERM and SIGKILL, while rm is slow, leave nothing", async (t) => {
  const world = await makeQuickWorld(t, { backend: 'msb' });
  world.acq.fault({ step: 'rm', mode: 'delay', ms: 8000 });
  const running = world.launch(world.payload({ script: stubborn(world) }), [], { detached: true });
  await printed(running, 'running');
  process.kill(running.pid, 'SIGTERM');
  await world.acq.reached('rm');
  process.kill(-running.pid, 'SIGKILL');
  t.same(await world.untilClean(), []);
});

t.test('the launcher tears down by itself if its watchdog was killed', async (t) => {
  const world = await makeQuickWorld(t, { backend: 'msb' });
  const running = world.inGuest('echo running; sleep 600');
  await printed(running, 'running');
  const [watchdog] = watchdogsMentioning(world.root);
  process.kill(watchdog.pid, 'SIGKILL');
  await until('the watchdog is gone', () => !processesMentioning(world.root).some(({ pid }) => pid === watchdog.pid));
  process.kill(running.pid, 'SIGTERM');
  await running;
  t.same(world.leftovers(), []);
});

t.test('a watchdog outlives the signals that a service manager sends to all', async (t) => {
  const world = await makeQuickWorld(t);
  const running = world.inGuest('echo running; sleep 600');
  await printed(running, 'running');
  const [watchdog] = watchdogsMentioning(world.root);
  for (const signal of ['SIGUSR1', 'SIGHUP', 'SIGINT', 'SIGTERM']) process.kill(watchdog.pid, signal);
  process.kill(running.pid, 'SIGKILL');
  t.same(await world.untilClean(), []);
});

t.test('a task that old Agor marks as stopped ends without a signal', async (t) => {
  const world = await makeQuickWorld(t);
  const running = world.inGuest(stubborn(world), { taskId: 'queued' });
  await printed(running, 'running');
  world.daemon.rows['/tasks/queued'] = { status: 'stopped' };
  t.match(await running, { exitCode: 143, stdout: /executor got SIGTERM/ });
  t.same(world.leftovers(), []);
});

t.test('a task goes on when nobody reads its output any more', async (t) => {
  const world = await makeQuickWorld(t);
  const running = world.inGuest('echo running; sleep 0.3; seq 200000; seq 200000 >&2; echo whole > result');
  await printed(running, 'running');
  for (const stream of [running.stdout, running.stderr]) stream.destroy();
  t.equal((await running).exitCode, 0);
  t.equal(read(join(world.worktree, 'result')), 'whole\n');
});
