import { launcher, noOpExecutor, race, ratio, runner, withWorlds } from './support.js';

export function measure() {
  return withWorlds(async (makeWorld) => {
    const world = await makeWorld({ backend: 'msb' });
    const executor = noOpExecutor(world);
    world.configure({ executor });
    const upkeep = { command: 'branch.files.list', params: { search: 'x' } };
    const [direct, wrapped] = await race(
      41,
      runner(world, [process.execPath, executor, '--stdin'], upkeep),
      launcher(world, upkeep),
    );
    return [ratio('upkeep, against the bare executor', 4.5, wrapped, direct)];
  });
}
