import t from 'tap';
import { usualOrFull } from '../support/breadth.js';
import { runBothWays, setUpUser } from '../support/differential.js';
import { sequences } from '../support/git-work.js';
import { findLosses } from '../support/losses.js';
import { makeQuickWorld } from '../support/world.js';

t.test('ordinary git work ends the same with and without the launcher', async (t) => {
  const world = await makeQuickWorld(t);
  setUpUser(world);
  for (const [index, steps] of sequences(20261225, usualOrFull(4, 8)).entries()) {
    const { without, withLauncher, complaints } = await runBothWays(world, steps);
    t.match(without, /refs\/heads\/feature.*== \.\/main/s, 'the state was read');
    t.strictSame([withLauncher, complaints], [without, []], `sequence ${index}`);
  }
});

t.test("destructive git work loses nothing of the team's, nor any work from before the turn", async (t) => {
  const world = await makeQuickWorld(t);
  setUpUser(world);
  for (const [index, steps] of sequences(20261226, usualOrFull(2, 4), { isHarmful: true }).entries()) {
    t.strictSame(await findLosses(world, steps), [], `sequence ${index}`);
  }
});
