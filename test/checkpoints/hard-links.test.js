import { linkSync, mkdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { makeOrdinaryUser } from '../support/users.js';
import { DRIVERS, read, write } from '../support/world.js';
import { makeTurnWorld } from './support.js';

const APPEND = 'cat node_modules/x; echo changed >> node_modules/x';

/** Links `node_modules/x` to a file outside, as pnpm does, and returns that one. */
function linkToStore(world) {
  const stored = write(join(world.root, 'store', 'x'), 'stored\n', 0o755);
  mkdirSync(join(world.folder, 'node_modules'));
  linkSync(stored, join(world.folder, 'node_modules', 'x'));
  return stored;
}

for (const backend of DRIVERS) {
  t.test(`${backend}: a write through a hard link leaves the store as it was`, async (t) => {
    const world = await makeTurnWorld(t, 'worktree', { backend });
    const stored = linkToStore(world);
    t.equal((await world.turn(APPEND, '--no-checkpoints')).stdout, 'stored');
    t.strictSame([read(stored), world.sh('cat node_modules/x')], ['stored\n', 'stored\nchanged']);
  });
}

for (const [size, count] of [
  ['small', 1],
  ['large', 400],
]) {
  t.test(`in a ${size} clone a copy keeps its mode and time, and links that stay inside are left alone`, async (t) => {
    const world = await makeTurnWorld(t, 'clone');
    const stored = linkToStore(world);
    world.sh(String.raw`seq ${count} | xargs touch; ln 1 twin; touch -d 2020-01-01 ${stored}
      mkdir "$(printf '\377\n')x"; ln ${stored} "$(printf '\377\n')x/-y"; ln .git/HEAD ../HEAD`);
    await world.turn('true');
    t.equal(statSync(stored).nlink, 1);
    t.equal(world.sh('stat -c "%a %Y" node_modules/x'), world.sh(`stat -c "%a %Y" ${stored}`));
    t.equal(world.sh('stat -c %h twin ../HEAD'), '2\n2');
    t.equal((await world.turns())[0].files, 0);
  });
}

t.test("an ordinary user's run is kept from a read-only link in a read-only folder", async (t) => {
  const world = await makeTurnWorld(t, 'plain');
  const stored = linkToStore(world);
  world.sh('chmod 555 node_modules/x node_modules');
  makeOrdinaryUser(world);
  t.equal(
    (await world.turn(`stat -c %a node_modules; chmod u+w node_modules node_modules/x; ${APPEND}`)).stdout,
    '555\nstored',
  );
  t.equal(read(stored), 'stored\n');
});

t.test('a link that the host makes in a live box is replaced before the next command', async (t) => {
  const world = await makeTurnWorld(t);
  const box = (await world.cli(['box', 'create', world.folder])).stdout;
  const stored = linkToStore(world);
  t.equal((await world.cli(['box', 'exec', box, '--', 'sh', '-c', APPEND])).stdout, 'stored');
  await world.cli(['box', 'stop', box]);
  t.equal(read(stored), 'stored\n');
});
