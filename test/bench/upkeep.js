import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { launcher, noOpExecutor, race, ratio, runner, withWorlds } from './support.js';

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
    const [bare, none, own] = await race(
      21,
      runner(idle, [process.execPath, noOpExecutor(idle), '--stdin'], {}),
      upkeep(idle, idle.repo),
      upkeep(busy, busy.repo),
    );
    await Promise.all(tasks.map((task) => task.finish()));
    return [
      ratio('upkeep, against the bare executor', undefined, none, bare),
      ratio('upkeep beside ten live tasks of 20,000 folders, against none', 1.3, own, none),
    ];
  });
}
