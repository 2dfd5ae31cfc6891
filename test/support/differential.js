// Does the same git work twice: shared between tasks and the host, and with no launcher at all.
import { execFile } from 'node:child_process';
import { rmSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { isInFeature, PRELUDE, SET_UP, scriptOf } from './git-work.js';
import { untilCarried } from './private-git.js';
import { write } from './world.js';

const STATE = `git -C main for-each-ref | grep -Ev 'refs/(stash$|agor-sandbox/)'; git -C main stash list --format='%H %gs' | sort
  git -C main config --local --get-regexp '^(branch|remote)\\.' | sort
  find . -name .git -prune -printf '%h\\n' | sort | while read -r tree; do
    echo "== $tree"; git -C "$tree" symbolic-ref -q HEAD; git -C "$tree" rev-parse HEAD; git -C "$tree" ls-files --stage
    git -C "$tree" status
  done 2>&1
  git -C main worktree list --porcelain | grep -e ^worktree -e ^prunable | sort
  git -C main fsck --connectivity-only --no-dangling 2>&1
  find . -name '*.git' -prune -o -printf '%p %y %m %l\\n' | sort
  find . -name '*.git' -prune -o -type f -exec cksum {} + | sort`;

const GITLINKS = 'git ls-files -s | grep ^16 | cut -f2 | cksum';

/** Gives the world's user an ignore file, line-end settings and LFS. */
export function setUpUser(world) {
  write(join(world.home, '.config/git/ignore'), '.env\n.trees\n.remote.git\n');
  world.git(world.root, 'config', '--global', 'core.autocrlf', 'input');
  world.git(world.root, 'lfs', 'install', '--skip-repo');
}

/** A fresh repository with a worktree for the task, and a shell there. */
export async function startAfresh(world) {
  const root = join(world.dataHome, 'repos', 'compared');
  const sh = (script) =>
    new Promise((resolve) => {
      execFile('sh', ['-c', `${PRELUDE}; ${script}`], { cwd: root, env: world.env }, (_, stdout) => resolve(stdout));
    });
  rmSync(root, { recursive: true, force: true });
  write(join(root, 'trees', '.keep'), '');
  write(join(world.root, 'queue', '.keep'), '');
  await sh(`mkfifo ${world.root}/queue/lines; ${SET_UP}`);
  return { root, sh };
}

/** A task that runs each line that it is sent, and answers with a line. */
function startTask(world, cwd) {
  const queue = join(world.root, 'queue', 'lines');
  const loop = `while line=$(cat ${queue}); test "$line" != end; do (eval "$line"); done`;
  const running = world.inGuest(`${PRELUDE}; ${loop}`, { cwd }, ['--mount', `${world.root}/queue:ro`]);
  const answers = createInterface({ input: running.stdout })[Symbol.asyncIterator]();
  const send = (line, answer) => Promise.race([writeFile(queue, line), running]).then(() => answer);
  return { run: (line) => send(line, answers.next()).then(({ value }) => value), end: () => send('end', running) };
}

const withStatus = (script) => `(${script}) >/dev/null 2>&1 </dev/null; echo $?`;

/** The two sides take turns while the task is live. `around` runs before and after each turn, and after each of the host's steps. */
export async function runWithLauncher(world, { root, sh }, steps, around = () => {}) {
  const cwd = join(root, 'feature');
  const [results, statuses] = [[], []];
  let task;
  let last;
  const endTurn = async () => {
    if (task) results.push(await task.end());
    if (task) await around('after', results.at(-1));
    task = undefined;
  };
  for (const [n, step] of [...steps, { who: 'end of turn' }].entries()) {
    const { who } = step;
    if (task && who !== last && who !== 'end of turn') await untilCarried(world, cwd, join(root, 'main/.git'));
    last = who;
    // By the policy a new gitlink reaches the host at the end of the turn, so there the host waits for that.
    const isHostsTurn = task && who === 'host' && isInFeature(step);
    if (isHostsTurn && `${await task.run(`cd ${cwd}; ${GITLINKS}`)}\n` !== (await sh(`cd ${cwd}; ${GITLINKS}`)))
      await endTurn();
    if (who === 'end of turn') await endTurn();
    if (who === 'upkeep') results.push(await world.upkeep(`{ ${scriptOf(step, n, root)}; } 2>&1`, cwd));
    if (who === 'host') {
      await around('host');
      statuses.push((await sh(withStatus(scriptOf(step, n, root)))).trim());
      await around('hosted');
    }
    if (who === 'task') {
      if (!task) await around('before');
      task ??= startTask(world, cwd);
      statuses.push(await task.run(withStatus(scriptOf(step, n, root))));
    }
  }
  return { results, statuses };
}

/** What each way ends with: every step's status, and the refs, HEADs, indexes and files. */
export async function runBothWays(world, steps) {
  const plain = await startAfresh(world);
  const scripts = steps.flatMap((step, n) =>
    /host|task/.test(step.who) ? withStatus(scriptOf(step, n, plain.root)) : [],
  );
  const without = await plain.sh(`${scripts.join('\n')}\n${STATE}`);

  const shared = await startAfresh(world);
  const { results, statuses } = await runWithLauncher(world, shared, steps);
  const said = results.map(({ stderr }) => stderr).join('\n');
  return {
    without,
    withLauncher: statuses.map((status) => `${status}\n`).join('') + (await shared.sh(STATE)),
    complaints: results
      .filter(({ failed, stderr }) => failed || /git guard|not reached/.test(stderr))
      .map(({ stderr }) => stderr),
    refusals: said.match(/git: .*(stayed out|stays, because).*/g) ?? [],
  };
}
