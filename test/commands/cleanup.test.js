import t from 'tap';
import { usualOrFull } from '../support/breadth.js';
import { printed } from '../support/wait.js';
import { DRIVERS, makeQuickWorld } from '../support/world.js';

const cleanup = (world, id) =>
  world.cli(['cleanup'], { input: JSON.stringify({ version: 1, task_id: id, cause: 'user_stop' }) });

for (const backend of usualOrFull(['local'], DRIVERS)) {
  t.test(`${backend}: cleanup ends a running task, and can be repeated`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    const running = world.inGuest('echo running; sleep 600', { taskId: 'one' });
    await printed(running, 'running');
    t.equal((await cleanup(world, 'another')).exitCode, 0);
    t.equal(world.leases().length, 1, "another task's cleanup leaves it");
    t.equal((await cleanup(world, 'one')).exitCode, 0);
    t.same([world.leases(), world.acq?.sandboxes() ?? []], [[], []]);
    t.equal((await running).exitCode, 6);
    t.equal((await cleanup(world, 'one')).exitCode, 0);
    t.same(world.leftovers(), []);
  });
}

t.test('a task cannot start after its cleanup, whether or not its create had begun', async (t) => {
  const world = await makeQuickWorld(t, { backend: 'msb' });
  await cleanup(world, '../early');
  t.match(await world.tryGuest('echo ran', { taskId: '../early' }), {
    exitCode: 5,
    stdout: /^$/,
    stderr: /was stopped/,
  });
  t.same(world.acq.calls(), []);

  world.acq.fault({ step: 'create', mode: 'delay', ms: 1500 });
  const running = world.tryGuest('echo ran', { taskId: 'late' });
  await world.acq.reached('create');
  t.equal((await cleanup(world, 'late')).exitCode, 0);
  t.match(await running, { exitCode: 6, stdout: /^$/ });
  t.same(world.leftovers(), []);
});

t.test('cleanup does not exit 0 unless it knows that the work is gone', async (t) => {
  const world = await makeQuickWorld(t, { backend: 'sbx' });
  const running = world.inGuest('echo running; sleep 600', { taskId: 'one' });
  await printed(running, 'running');
  world.acq.fault({ step: 'rm', mode: 'fail', times: 4 });
  t.match(await cleanup(world, 'one'), { exitCode: 6, stderr: /may still be running/ });
  await running;
  t.equal((await cleanup(world, 'one')).exitCode, 0);
  t.match(await world.cli(['cleanup'], { input: '{}' }), { exitCode: 4, stderr: /names no task_id/ });
});
