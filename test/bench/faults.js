// npm run faults [-- COUNT [SEED]]: the fault test of CI at length. It exits 1 if any launch leaves something behind.
import { launchWithFault, STEP_FAULTS, timedKills, timeOneLaunch } from '../support/faults.js';
import { BACKENDS } from '../support/world.js';
import { withWorlds } from './support.js';

const [count = 1000, seed = 1] = process.argv.slice(2).map(Number);

/** Every fault at every step of msb three times over, and seeded kills on all backends for the rest. */
const stepFaults = [...STEP_FAULTS, ...STEP_FAULTS, ...STEP_FAULTS].slice(0, Math.floor(count / 2));
const faults = [
  ...stepFaults.map((fault) => ({ ...fault, backend: 'msb' })),
  ...timedKills(seed, count - stepFaults.length).map((fault, index) => ({
    ...fault,
    backend: BACKENDS[index % BACKENDS.length],
  })),
];

async function runAll(makeWorld, backend) {
  let world = await makeWorld({ backend });
  const launchMs = await timeOneLaunch(world);
  const own = faults.filter((fault) => fault.backend === backend);
  let leaks = 0;
  for (const fault of own) {
    const left = await launchWithFault(world, fault, launchMs);
    if (left.length === 0) continue;
    leaks++;
    console.log(`${JSON.stringify(fault)} left ${left.join(', ')}`);
    world = await makeWorld({ backend });
  }
  console.log(`${backend}: ${own.length} launches, ${leaks} left something behind`);
  return leaks;
}

const leaks = await withWorlds((makeWorld) => Promise.all(BACKENDS.map((backend) => runAll(makeWorld, backend))));
process.exitCode = leaks.some(Boolean) ? 1 : 0;
