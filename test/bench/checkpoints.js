import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { launcher, race, withWorlds } from './support.js';

/** Files, and the most that git and checkpoints may add to a turn there, in ms. */
const SIZES = [
  [5000, 250],
  [100_000, 2000],
];
const WORK = 'date +%N >> README.md; date +%N > untracked; git commit -qm work README.md';

/** A world whose worktree has `count` more files, twenty to a folder. */
async function worldOf(makeWorld, count) {
  const world = await makeWorld();
  for (let number = 0; number < count; number++) {
    const folder = join(world.worktree, `part-${Math.floor(number / 1000)}`, `folder-${Math.floor(number / 20)}`);
    if (number % 20 === 0) mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, `file-${number}.js`), `export const value = ${number};\n`.repeat(20));
  }
  // Git reads a file again for as long as it is no older than the index.
  await sleep(1100);
  world.git(world.worktree, '-c', 'core.bigFileThreshold=1', 'add', '.');
  world.git(world.worktree, '-c', 'gc.auto=0', 'commit', '-q', '--allow-empty', '-m', 'files');
  world.git(world.repo, 'config', 'gc.auto', '0');
  return world;
}

function added(measure, most, ours, base) {
  const result = `${((ours - base) / 1000).toFixed(2)} s (${ours.toFixed(0)} ms against ${base.toFixed(0)} ms)`;
  if (most === undefined) return { measure, target: 'none', result };
  return { measure, target: `at most ${most / 1000} s`, result, ok: ours - base <= most };
}

async function measureOn(makeWorld, count, most) {
  const [tiny, world] = [await worldOf(makeWorld, 0), await worldOf(makeWorld, count)];
  const turn = (where, script, ...args) => launcher(where, where.payload({ script }), ...args);
  const first = () => {
    rmSync(join(world.stateDir, 'checkpoints'), { recursive: true, force: true });
    return turn(world, 'true')();
  };
  const [base, without, firstTurn, idle, workWithout, work] = await race(
    count > 10_000 ? 5 : 11,
    turn(tiny, 'true', '--no-checkpoints'),
    turn(world, 'true', '--no-checkpoints'),
    first,
    turn(world, 'true'),
    turn(world, WORK, '--no-checkpoints'),
    turn(world, WORK),
  );
  const files = `${count.toLocaleString('en')} files`;
  return [
    added(`git and checkpoints, added to a turn on ${files}, against one file and no checkpoints`, most, idle, base),
    added("the same, for a worktree's first turn", undefined, firstTurn, base),
    added(`checkpoints alone, on ${files}`, undefined, idle, without),
    added('the same, for a turn that edits and commits', undefined, work, workWithout),
  ];
}

export async function measure() {
  const rows = [];
  for (const [count, most] of SIZES) rows.push(...(await withWorlds((make) => measureOn(make, count, most))));
  return rows;
}
