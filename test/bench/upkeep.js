import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { launcher, noOpExecutor, race, ratio, withWorlds } from './support.js';

const [TASKS, FOLDERS] = [10, 20_000];

function upkeep(world, repoPath) {
  return launcher(world, { command: 'git.branch.add', params: { repoPath } }, '--executor', noOpExecutor(world));
}

export function measure() {
  return withWorlds(async (makeWorld) => {
    const [idle, busy] = [await makeWorld(), await makeWorld()];
    const tasks = [];
    for (let number = 0; number < TASKS; number++) {
      const cwd = busy.addWorktree(`task-${number}`);
      for (let folder = 0; folder < FOLDERS; folder++) {
        mkdirSync(join(cwd, 'node_modules', String(folder % 200), String(folder)), { recursive: true });
      }
      tasks.push(await busy.liveTask('true', { cwd, pollSeconds: 2 }));
    }
    const elsewhere = busy.makeRepo(join(busy.dataHome, 'repos/acme/elsewhere'));
    const [none, own, other] = await race(
      21,
      upkeep(idle, idle.repo),
      upkeep(busy, busy.repo),
      upkeep(busy, elsewhere),
    );
    await Promise.all(tasks.map((task) => task.finish()));
    return [
      ratio('upkeep beside ten live tasks of 20,000 folders, against none', 1.3, own, none),
      ratio('the same in another repository', 1.3, other, none),
    ];
  });
}
