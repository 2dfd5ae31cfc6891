import { launcher, noOpExecutor, race, ratio, runner, withWorlds } from './support.js';

export function measure() {
  return withWorlds(async (makeWorld) => {
    const world = await makeWorld({ backend: 'msb' });
    const executor = noOpExecutor(world);
    world.configure({ executor });
    const upkeep = { command: 'branch.files.list', params: { search: 'x' } };
    const [node, dryRun, direct, wrapped] = await race(
      41,
      runner(world, [process.execPath, '-e', '0']),
      launcher(world, world.payload(), '--dry-run', '--backend', 'msb'),
      runner(world, [process.execPath, executor, '--stdin'], upkeep),
      launcher(world, upkeep),
    );
    return [
      ratio('dry run with `--backend` given, against `node -e 0`', 2.2, dryRun, node),
      ratio('what the launcher adds to upkeep, against `node -e 0`', 3.3, wrapped - direct, node),
    ];
  });
}
