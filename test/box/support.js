import { randomInt } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { processesMentioning, until } from '../support/wait.js';
import { list, makeQuickWorld } from '../support/world.js';

/** A world whose `box` commands run in its worktree. Whatever a test leaves running is stopped. */
export async function makeBoxWorld(t, options) {
  const world = await makeQuickWorld(t, options);
  const box = (args, how = {}) => world.cli(['box', ...args], { cwd: world.worktree, ...how });
  const json = async (args, how) => {
    const result = await box(['--json', ...args], how);
    if (result.exitCode !== 0) throw new Error(`box ${args.join(' ')} exited ${result.exitCode}: ${result.stderr}`);
    return JSON.parse(result.stdout);
  };
  const records = (...parts) => join(world.stateDir, 'boxes', ...parts);
  t.teardown(async () => {
    world.acq?.clearFaults();
    for (const file of list(records('live')).sort().reverse())
      await world.cli(['box', 'stop', file.replace('.json', '')]);
  });
  return Object.assign(world, {
    box,
    json,
    records,
    create: async (...args) => (await json(['create', ...args])).box,
    view: async (name) => (await json(['view', name])).box,
    sh: (name, script, how) => box(['exec', name, '--', 'sh', '-c', script], how),
    start: async (name, script, ...flags) => (await json(['run', name, ...flags, '--', 'sh', '-c', script])).run,
    follow: (run, ...flags) => box(['runs', 'output', run.box_id, run.id, '--follow', ...flags]),
    viewRun: async (run) => (await json(['runs', 'view', run.box_id, run.id])).run,
    untilState: (name, state) => until(`${name} is ${state}`, async () => (await world.view(name)).state === state),
  });
}

/** A line of shell that waits until the test makes this file in the worktree. */
export const untilFile = (name) => `until test -e ${name}; do sleep 0.05; done`;

/** A command whose children ignore SIGTERM, leave its session and drop its environment. */
export function stubbornTree() {
  const seconds = String(randomInt(1e8, 1e9));
  const sleepers = () => processesMentioning(seconds).filter(({ argv }) => argv.startsWith(`sleep ${seconds}`));
  return {
    script: `trap '' TERM; sleep ${seconds} & (setsid sleep ${seconds} &); setsid env -i sleep ${seconds} & wait`,
    sleepers,
    grown: () => until('the whole tree runs', () => sleepers().length === 3),
  };
}

export function environmentOf(pid) {
  return readFileSync(`/proc/${pid}/environ`, 'utf8');
}
