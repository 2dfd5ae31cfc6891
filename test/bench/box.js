import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { launcher, race, ratio, withWorlds } from './support.js';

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

export function measure() {
  return withWorlds(async (makeWorld) => {
    const world = await makeWorld();
    const id = await box(world, 'create', world.worktree);
    await box(world, 'stop', id);
    const record = JSON.parse(readFileSync(join(world.stateDir, 'boxes', 'ended', `${id}.json`), 'utf8'));
    const stateDirs = [10, 1000].map((count) => fill(join(world.root, `state-${count}`), record, count));
    const { boxes, omitted } = JSON.parse(await box(world, 'list', '--json', '--state-dir', stateDirs[1]));
    if (boxes.length + omitted !== 1000) throw new Error('"box list" does not see the 1,000 records');
    const lists = stateDirs.map((stateDir) => launcher(world, undefined, 'box', 'list', '--state-dir', stateDir));
    const [few, many] = await race(21, ...lists);
    return [ratio('`box list` with 1,000 finished boxes, against 10', 2, many, few)];
  });
}
