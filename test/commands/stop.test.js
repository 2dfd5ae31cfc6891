import { join } from 'node:path';
import t from 'tap';
import { makeBoxWorld } from '../box/support.js';
import { printed } from '../support/wait.js';

async function sleeping(world, cwd) {
  const running = world.inGuest('echo running; sleep 600', { cwd });
  await printed(running, 'running');
  return { running };
}

t.test("stop ends a branch's task and box, and no other branch's", async (t) => {
  const world = await makeBoxWorld(t);
  await world.create('--label', 'dev');
  const [own, other] = [await sleeping(world, world.worktree), await sleeping(world, world.addWorktree('other'))];
  t.equal(JSON.parse((await world.cli(['stop', 'feature', '--json'])).stdout).stopped.length, 2);
  t.equal(world.leases().length, 1);
  t.match(await own.running, { exitCode: 143, stdout: /executor got SIGTERM/ });
  await world.untilState('dev', 'stopped');

  const [, id] = /\n(\w+) +task/.exec((await world.cli(['ps'])).stdout);
  t.match(await world.cli(['stop', id.slice(-2)]), { exitCode: 2, stderr: /too little of an id/ });
  t.match(await world.cli(['stop', id]), { exitCode: 0, stdout: /^stopped agor-/ });
  t.equal((await other.running).exitCode, 143);
  t.match(await world.cli(['stop', 'feature']), { exitCode: 4, stderr: /no live sandbox is "feature"/ });
  t.same(await world.untilClean(), []);
});

t.test('a branch that two repositories have is refused by stop and by logs', async (t) => {
  const world = await makeBoxWorld(t);
  const repo = world.makeRepo(join(world.dataHome, 'repos/acme/site'));
  const twin = world.addWorktree('feature', join(world.dataHome, 'worktrees/acme/site/feature'), repo);
  const tasks = [await sleeping(world, world.worktree), await sleeping(world, twin)];
  for (const command of ['stop', 'logs'])
    t.match(await world.cli([command, 'feature']), { exitCode: 2, stderr: /acme.app, acme.site each have a branch/ });
  t.equal(world.leases().length, 2);
  for (const { running } of tasks) running.kill();
  t.same(await world.untilClean(), []);
});
