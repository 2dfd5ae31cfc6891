import { rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { need } from '../services/support.js';
import { PROJECT, write } from '../support/world.js';
import { launcher, noOpExecutor, race, ratio, runner, withWorlds } from './support.js';

/** The peer. It needs socat and ripgrep. */
const SRT = join(PROJECT, 'node_modules', '@anthropic-ai', 'sandbox-runtime', 'dist', 'cli.js');

/** A local world, with key injection on, that has `count` worktrees and as many old logs. */
async function worldOf(makeWorld, count) {
  const world = await makeWorld();
  world.configure({ executor: noOpExecutor(world) });
  for (let number = 0; number < count; number++) {
    if (number > 0) world.addWorktree(`branch-${number}`);
    write(join(world.stateDir, 'logs', `${number}.1.task-${number}.log`), 'An old log.\n');
  }
  return world;
}

/** A shell user's world, which like the peer's has no settings file and no key. */
async function bareWorld(makeWorld) {
  const world = await makeWorld();
  rmSync(join(world.home, '.config'), { recursive: true });
  return world;
}

export function measure() {
  for (const program of ['socat', 'rg']) need(program, 'sudo apt-get install socat ripgrep');
  return withWorlds(async (makeWorld) => {
    const [small, large] = [await worldOf(makeWorld, 10), await worldOf(makeWorld, 1000)];
    const bare = await bareWorld(makeWorld);
    const plain = dirname(write(join(bare.root, 'plain', 'notes.txt'), 'A folder with no git.\n'));
    const create = ['box', 'create', small.addWorktree('box')];
    const box = (await small.cli(create)).stdout;
    const [srt, exec, oneShot, few, many] = await race(
      21,
      runner(small, [process.execPath, SRT, 'true']),
      launcher(small, undefined, 'box', 'exec', box, '--', 'true'),
      launcher(bare, undefined, 'run', plain, '--backend', 'local', '--', 'true'),
      ...[small, large].map((world) => launcher(world, world.payload())),
    );
    await small.cli(['box', 'stop', box]);
    return [
      ratio('`box exec` of a no-op, against `srt true`', undefined, exec, srt),
      ratio('`run -- true` in a plain folder, against `srt true`', 1.1, oneShot, srt),
      ratio('cold launch of a no-op executor on `local`, against `srt true`', undefined, few, srt),
      ratio('launch on `local` with 1,000 worktrees and logs, against 10', 1.5, many, few),
    ];
  });
}
