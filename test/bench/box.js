import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { makeWorld } from '../support/world.js';

const ROUNDS = 15;

const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

async function box(world, ...args) {
  const { exitCode, stdout, stderr } = await world.cli(['box', ...args]);
  if (exitCode !== 0) throw new Error(`box ${args.join(' ')} exited ${exitCode}: ${stderr}`);
  return stdout;
}

/** A state folder with `count` copies of the record that a real box left. */
function fill(stateDir, record, count) {
  const folder = join(stateDir, 'boxes', 'ended');
  mkdirSync(folder, { recursive: true });
  for (let number = 0; number < count; number++) {
    const id = `box-${String(number).padStart(13, '0')}`;
    writeFileSync(join(folder, `${id}.json`), JSON.stringify({ ...record, id }));
  }
  return stateDir;
}

/** The two sizes take turns, so that a change in the host's load falls on both. */
async function timeList(world, stateDirs) {
  const times = stateDirs.map(() => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, stateDir] of stateDirs.entries()) {
      const start = performance.now();
      await box(world, 'list', '--state-dir', stateDir);
      times[index].push(performance.now() - start);
    }
  }
  return times.map(median);
}

export async function measure() {
  const undo = [];
  try {
    const world = await makeWorld({ teardown: (step) => undo.unshift(step) });
    const id = await box(world, 'create', world.worktree);
    await box(world, 'stop', id);
    const record = JSON.parse(readFileSync(join(world.stateDir, 'boxes', 'ended', `${id}.json`), 'utf8'));
    const stateDirs = [10, 1000].map((count) => fill(join(world.root, `state-${count}`), record, count));
    const { boxes, omitted } = JSON.parse(await box(world, 'list', '--json', '--state-dir', stateDirs[1]));
    if (boxes.length + omitted !== 1000) throw new Error('"box list" does not see the 1,000 records');
    const [few, many] = await timeList(world, stateDirs);
    return [
      {
        measure: '`box list` with 1,000 finished boxes, against 10',
        target: 'at most 2x',
        result: `${(many / few).toFixed(2)}x (${many.toFixed(0)} ms against ${few.toFixed(0)} ms)`,
        ok: many <= 2 * few,
      },
    ];
  } finally {
    for (const step of undo) await step();
  }
}
