// npm run differential [-- COUNT [SEED]]: the differential test of CI at length. It exits 1 if any sequence differs.
import { runBothWays, sequences, setUpUser } from '../support/differential.js';
import { withWorlds } from './support.js';

const [count = 1000, seed = 1] = process.argv.slice(2).map(Number);
const onlyIn = (one, other) => one.split('\n').filter((line) => !other.split('\n').includes(line));

await withWorlds(async (makeWorld) => {
  const world = await makeWorld();
  setUpUser(world);
  let differing = 0;
  for (const [index, steps] of sequences(seed, count).entries()) {
    if (index % 100 === 99) console.error(`sequence ${index + 1}`);
    const { without, withLauncher, complaints } = await runBothWays(world, steps);
    if (without === withLauncher && complaints.length === 0) continue;
    differing++;
    const [lost, gained] = [onlyIn(without, withLauncher), onlyIn(withLauncher, without)];
    console.log(JSON.stringify({ index, lost, gained, complaints, steps }));
  }
  console.log(`${count} sequences, ${differing} differed`);
  process.exitCode = differing === 0 ? 0 : 1;
});
