// npm run differential [-- COUNT [SEED [harm]]]: the differential tests of CI at length. It exits 1 if any sequence fails.
import { runBothWays, setUpUser } from '../support/differential.js';
import { sequences } from '../support/git-work.js';
import { findLosses } from '../support/losses.js';
import { withWorlds } from './support.js';

const [count = 1000, seed = 1] = process.argv.slice(2, 4).map(Number);
const isHarmful = process.argv[4] === 'harm';
const only = process.env.ONLY?.split(',').map(Number);
const onlyIn = (one, other) => one.split('\n').filter((line) => !other.split('\n').includes(line));

async function compare(world, steps) {
  const { without, withLauncher, complaints, refusals } = await runBothWays(world, steps);
  if (without === withLauncher && complaints.length === 0) return {};
  const statuses = [without, withLauncher].map((state) => state.match(/^\d+$/gm)?.join(' '));
  const found = {
    lost: onlyIn(without, withLauncher),
    gained: onlyIn(withLauncher, without),
    statuses,
    complaints,
    refusals,
  };
  return refusals.length > 0 && complaints.length === 0 ? { refused: found } : { failed: found };
}

async function damage(world, steps) {
  const losses = await findLosses(world, steps);
  return losses.length > 0 ? { failed: { losses } } : {};
}

await withWorlds(async (makeWorld) => {
  const world = await makeWorld();
  setUpUser(world);
  const totals = { refused: 0, failed: 0 };
  for (const [index, steps] of sequences(seed, count, { isHarmful }).entries()) {
    if (only && !only.includes(index)) continue;
    if (index % 50 === 49) console.error(`sequence ${index + 1}`);
    const work = steps.map(
      ({ who, kind, harm, branch, side }) => `${who} ${(who === 'task' && harm) || kind} ${branch} ${side}`,
    );
    const outcome = await (isHarmful ? damage : compare)(world, steps).catch((error) => ({
      failed: { error: error.message },
    }));
    for (const [kind, found] of Object.entries(outcome)) {
      totals[kind]++;
      console.log(JSON.stringify({ index, kind, ...found, work }));
    }
  }
  console.log(`${count} sequences, ${totals.failed} failed, ${totals.refused} differed by what the policy refuses`);
  process.exitCode = totals.failed === 0 ? 0 : 1;
});
