import t from 'tap';
import { usualOrFull } from '../support/breadth.js';
import { list, makeQuickWorld } from '../support/world.js';

for (const [backend, count] of Object.entries({ msb: usualOrFull(5, 20), local: usualOrFull(10, 50) })) {
  t.test(`${backend}: ${count} launches at once do not collide`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    const other = world.addWorktree('other');
    const launches = Array.from({ length: count }, (_, index) => {
      // Ids made in the same second differ only at their end, and a retried task repeats its id.
      const id = `01a2ac60-7ab1-7862-87f0-${String(index % (count * 0.8)).padStart(12, '0')}`;
      const params = { taskId: id, sessionId: index % 2 ? id : 'one-session', cwd: index % 3 ? world.worktree : other };
      return world.inGuest(`git tag task-${index} && echo ${index}`, params);
    });
    const results = await Promise.all(launches);
    t.same(
      results
        .filter(({ exitCode, stdout }, index) => exitCode !== 0 || stdout !== `${index}`)
        .map(({ stderr }) => stderr),
      [],
    );
    t.equal(list(`${world.gitDir}/refs/tags`).length, count);
    t.equal(list(`${world.stateDir}/logs`).length, count);
    t.same(await world.untilClean(), []);
  });
}
