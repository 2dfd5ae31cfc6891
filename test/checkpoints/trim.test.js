import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { importSource } from '../support/source.js';
import { list, read, write } from '../support/world.js';
import { makeTurnWorld } from './support.js';

const { CAPS, sizeOf, trim } = await importSource('repo/checkpoints/trim.ts');
const { trimCheckpoints } = await importSource('sandbox/old-checkpoints.ts');

/** Makes the oldest turn a month old. */
function age(world) {
  const folder = join(world.store(), 'ended');
  const file = join(folder, list(folder).sort()[0]);
  const turn = JSON.parse(read(file));
  turn.startedAt -= 30 * 86_400_000;
  rmSync(file);
  write(join(folder, `${turn.startedAt}.${turn.name}.json`), JSON.stringify(turn));
}

t.test('an old turn goes at the end of the next, and what stays needs neither its objects nor its pin', async (t) => {
  const world = await makeTurnWorld(t);
  world.sh('echo draft > draft; git add draft; git commit -qm draft; echo mine > mine');
  await world.turn('true');
  age(world);
  world.sh('git reset -q HEAD~');
  await world.turn('rm draft mine');
  t.equal((await world.turns()).length, 1);
  t.equal(world.pins(), world.sh('git rev-parse HEAD'));
  world.sh('git reflog expire --expire=now --all; git gc -q --prune=now');
  await world.here('undo');
  t.equal(world.sh('cat draft mine'), 'draft\nmine');
});

t.test('gc drops a store whose turns are all old, with its pins', async (t) => {
  const world = await makeTurnWorld(t);
  await world.turn('echo a > a');
  const store = world.store();
  t.equal((await world.cli(['gc'])).exitCode, 0);
  age(world);
  await world.cli(['gc', '--dry-run']);
  t.ok(existsSync(store) && world.pins());
  await world.cli(['gc']);
  t.strictSame([existsSync(store), world.pins()], [false, '']);
});

t.test('over the cap of size or number, the oldest turns go', async (t) => {
  const world = await makeTurnWorld(t);
  for (let count = 0; count < 4; count++) await world.turn('head -c 100000 /dev/urandom > data');
  const ids = async () => (await world.turns()).map(({ id }) => id);
  const all = await ids();
  await trim(world.store(), () => false, { ...CAPS, turns: 3 });
  t.strictSame(await ids(), all.slice(1));
  await trim(world.store(), () => false, { ...CAPS, bytes: 250_000 });
  t.strictSame(await ids(), all.slice(3));
  t.ok(sizeOf(world.store()) <= 250_000);
  t.match(await world.here('undo'), { exitCode: 0, stdout: 'restored: data' });
});

t.test('over the cap of all stores, the one that has been idle longest goes', async (t) => {
  const world = await makeTurnWorld(t, 'plain');
  const fill = 'head -c 100000 /dev/urandom > data';
  await world.inGuest(fill);
  await world.turn(fill);
  t.strictSame(await trimCheckpoints(world.stateDir, 150_000), []);
  t.strictSame([(await world.turns(world.worktree)).length, (await world.turns()).length], [0, 1]);
});
