import t from 'tap';
import { usualOrFull } from '../support/breadth.js';
import { runBothWays, sequences, setUpUser } from '../support/differential.js';
import { makeQuickWorld } from '../support/world.js';

t.test('ordinary git work ends the same with and without the launcher', async (t) => {
  const world = await makeQuickWorld(t);
  setUpUser(world);
  for (const [index, steps] of sequences(20261225, usualOrFull(4, 8)).entries()) {
    const { without, withLauncher, complaints } = await runBothWays(world, steps);
    t.match(without, /refs\/heads\/feature.*== \.\/main/s, 'the state was read');
    t.same([withLauncher, complaints], [without, []], `sequence ${index}`);
  }
});
