import t from 'tap';
import { usualOrFull } from '../support/breadth.js';
import {
  DISASTERS,
  KILLS,
  launchWithFault,
  STEP_FAULTS,
  spareKills,
  spareWithFault,
  timedKills,
  timeOneLaunch,
} from '../support/faults.js';
import { useSmallDisk } from '../support/users.js';
import { DRIVERS, makeQuickWorld } from '../support/world.js';

const SEED = 20261225;

t.test('each step is failed, and the launcher is killed during each', async (t) => {
  const world = await makeQuickWorld(t, { backend: 'msb' });
  // One way of killing for each step, in turn. `npm run faults` tries them all.
  const isKill = ({ how }) => KILLS.includes(how);
  const steps = [...new Set(STEP_FAULTS.map(({ step }) => step))];
  const faults = STEP_FAULTS.filter(
    (fault) => !isKill(fault) || fault.how === KILLS[steps.indexOf(fault.step) % KILLS.length],
  );
  // Where a step makes something, the harder case is that it fails once that is made.
  const makes = (step) => ['secret set', 'create'].includes(step);
  const usual = faults.filter(({ how, step }) => how !== (makes(step) ? 'fail' : 'fail-late'));
  for (const fault of usualOrFull(usual, faults))
    t.same(await launchWithFault(world, fault), [], `${fault.how} at ${fault.step}`);
});

for (const backend of DRIVERS) {
  t.test(`${backend}: the launcher is killed at seeded moments`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    const launchMs = await timeOneLaunch(world);
    for (const fault of timedKills(SEED, usualOrFull(2, 6)))
      t.same(await launchWithFault(world, fault, launchMs), [], JSON.stringify(fault));
  });

  t.test(`${backend}: a keeper or a launcher is killed while a spare is made and claimed`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    const launchMs = await timeOneLaunch(world);
    for (const fault of spareKills(SEED, usualOrFull(3, 9)))
      t.same(await spareWithFault(world, fault, launchMs), [], JSON.stringify(fault));
  });
}

t.test('both processes are killed, records are cut and the disk fills, at seeded moments', async (t) => {
  const world = await useSmallDisk(t, await makeQuickWorld(t, { backend: 'msb' }));
  const launchMs = await timeOneLaunch(world);
  for (const fault of DISASTERS.flatMap((how, index) => timedKills(SEED + index, usualOrFull(1, 2), [how]))) {
    t.same(await launchWithFault(world, fault, launchMs), [], JSON.stringify(fault));
  }
});
