import { on } from 'node:events';
import { existsSync, rmSync, watch } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { makeBoxWorld } from '../box/support.js';
import { importSource } from '../support/source.js';
import { read, write } from '../support/world.js';

const { baselineId } = await importSource('repo/guard/baseline.ts');

async function boxIn(t) {
  const world = await makeBoxWorld(t);
  const box = (await world.create()).box_id;
  const [{ owner, plan }] = world.leases();
  return { world, box, owner, id: baselineId(plan.guard) };
}

t.test("nothing in the jail writes before the baseline is taken, not even the guest's launcher", async (t) => {
  const { world, box, owner, id } = await boxIn(t);
  const nested = join(world.makeRepo(join(world.worktree, 'inner')), '.git/config');
  const config = read(nested);
  await world.sh(box, `rm ~/.agor-sandbox/has-files && ln -sf ${nested} ~/.gitconfig`);
  const held = write(join(world.stateDir, 'locks', `guard-${id}`, `${owner.pid}_${owner.started}_0`), '');
  const command = world.sh(box, 'touch ran; cat', { input: 'its own input' });
  // A process that waits for a lock keeps staging its own beside it.
  const watcher = watch(join(world.stateDir, 'locks'));
  for await (const [, name] of on(watcher, 'change')) if (name.startsWith(`.${command.pid}_`)) break;
  watcher.close();
  await world.view(box);
  t.equal(read(nested), config);
  t.notOk(existsSync(join(world.worktree, 'ran')));
  rmSync(held);
  t.match(await command, { exitCode: 0, stdout: 'its own input', stderr: /git guard/ });
  t.ok(existsSync(join(world.worktree, 'ran')));
});

t.test('where no baseline can be taken, the command does not run', async (t) => {
  const { world, box, id } = await boxIn(t);
  const file = write(join(world.stateDir, 'guard', `${id}.json`), '{"version": 99}');
  t.match(await world.sh(box, 'touch ran'), { failed: true, stderr: /newer/ });
  rmSync(file);
  t.match(await world.sh(box, 'test -e ran'), { exitCode: 1 });
});
