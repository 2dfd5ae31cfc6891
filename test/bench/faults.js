// npm run faults [-- COUNT [SEED]]: the fault test of CI at length. It exits 1 if any launch leaves something behind.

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
import { BACKENDS } from '../support/world.js';
import { withWorlds } from './support.js';

const [count = 1000, seed = 1] = process.argv.slice(2).map(Number);

/** Every fault at every step of msb three times over. The rest are seeded, on all backends, and a fifth strike a spare. */
const stepFaults = [...STEP_FAULTS, ...STEP_FAULTS, ...STEP_FAULTS].slice(0, Math.floor(count / 2));
const ofSpares = spareKills(seed, Math.floor(count / 5)).toSorted((a, b) => a.moment.localeCompare(b.moment));
const ofLaunches = timedKills(seed, count - stepFaults.length - ofSpares.length, [...KILLS, ...DISASTERS]);
const faults = [
  ...stepFaults.map((fault) => ({ ...fault, backend: 'msb' })),
  ...[...ofLaunches, ...ofSpares].map((fault, index) => ({
    ...fault,
    backend: BACKENDS[index % BACKENDS.length],
  })),
];

/** Logs, checkpoints and quarantined plants would fill the small disk, and later launches would then do nothing. */
const LAUNCHES_PER_DISK = 50;

async function runAll(makeWorld, t, backend) {
  const fresh = async () => useSmallDisk(t, await makeWorld({ backend }));
  let world = await fresh();
  const launchMs = await timeOneLaunch(world);
  const own = faults.filter((fault) => fault.backend === backend);
  let leaks = 0;
  for (const [index, fault] of own.entries()) {
    if (index % LAUNCHES_PER_DISK === LAUNCHES_PER_DISK - 1) world = await fresh();
    const left = await (fault.moment ? spareWithFault : launchWithFault)(world, fault, launchMs);
    if (left.length === 0) continue;
    leaks++;
    console.log(`${JSON.stringify(fault)} left ${left.join(', ')}`);
    world = await fresh();
  }
  console.log(`${backend}: ${own.length} launches, ${leaks} left something behind`);
  return leaks;
}

const leaks = await withWorlds((makeWorld, t) => Promise.all(BACKENDS.map((backend) => runAll(makeWorld, t, backend))));
process.exitCode = leaks.some(Boolean) ? 1 : 0;
