import t from 'tap';
import { DISASTERS, launchWithFault, STEP_FAULTS, timedKills, timeOneLaunch } from '../support/faults.js';
import { useSmallDisk } from '../support/users.js';
import { BACKENDS, makeWorld } from '../support/world.js';

const SEED = 20261225;

t.test('each step is failed, and the launcher is killed during each', async (t) => {
  const world = await makeWorld(t, { backend: 'msb' });
  for (const fault of STEP_FAULTS) t.same(await launchWithFault(world, fault), [], `${fault.how} at ${fault.step}`);
});

for (const backend of BACKENDS) {
  t.test(`${backend}: the launcher is killed at seeded moments`, async (t) => {
    const world = await makeWorld(t, { backend });
    const launchMs = await timeOneLaunch(world);
    for (const fault of timedKills(SEED, 6))
      t.same(await launchWithFault(world, fault, launchMs), [], JSON.stringify(fault));
  });
}

t.test('both processes are killed, records are cut and the disk fills, at seeded moments', async (t) => {
  const world = await useSmallDisk(t, await makeWorld(t, { backend: 'msb' }));
  const launchMs = await timeOneLaunch(world);
  for (const fault of timedKills(SEED, 6, DISASTERS)) {
    t.same(await launchWithFault(world, fault, launchMs), [], JSON.stringify(fault));
  }
});
