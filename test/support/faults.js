import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { until } from './wait.js';

const STEPS = ['version', 'secret set', 'create', 'exec', 'rm', 'secret rm', 'ls'];
const KILLS = ['SIGKILL', 'group SIGKILL', 'SIGTERM'];
const REMOVING = ['rm', 'secret rm', 'ls'];

/** Each step of an msb launch, with each way of failing it and of killing the launcher during it. */
export const STEP_FAULTS = STEPS.flatMap((step) => ['fail', 'fail-late', ...KILLS].map((how) => ({ step, how })));

/** Kills at a moment that the seed picks, as a share of the time that an undisturbed launch takes. */
export function timedKills(seed, count) {
  return fc.sample(fc.record({ how: fc.constantFrom(...KILLS), share: fc.noBias(fc.integer({ min: 0, max: 1000 })) }), {
    seed,
    numRuns: count,
  });
}

function kill(running, how) {
  try {
    process.kill(how.startsWith('group') ? -running.pid : running.pid, how.replace('group ', ''));
  } catch {
    // The launch was already over.
  }
}

function start(world) {
  const script = 'git config core.fsmonitor planted; sleep 0.1';
  return world.launch(world.payload({ script }), world.acq ? ['--backend', 'auto'] : [], {
    detached: true,
    stdout: 'ignore',
    stderr: 'ignore',
  });
}

export async function timeOneLaunch(world) {
  const started = performance.now();
  await start(world);
  return performance.now() - started;
}

/** Runs one launch under one fault. Returns what it left behind once nothing more happens, with no further command. */
export async function launchWithFault(world, { step, how, share }, launchMs) {
  // A removal is only held up: one that hung for good could not be finished by anybody.
  const holdUp = REMOVING.includes(step)
    ? { mode: 'delay', ms: 300 }
    : { mode: step === 'create' ? 'hang-late' : 'hang' };
  if (step) world.acq.fault({ step, times: 1, ...(KILLS.includes(how) ? holdUp : { mode: how }) });
  const running = start(world);
  if (KILLS.includes(how)) {
    await (step ? world.acq.reached(step) : sleep((launchMs * share) / 1000));
    kill(running, how);
  }
  await running;
  world.acq?.clearFaults();
  await until('nothing is left', () => world.leftovers().length === 0, 30_000).catch(() => {});
  const planted = world.git(world.repo, 'config', '--list').includes('planted');
  return [...world.leftovers(), ...(planted ? ["the task's git setting"] : [])];
}
