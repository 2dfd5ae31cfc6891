// Does the same git work twice: shared between tasks and the host, and with no launcher at all.
import { renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { execa } from 'execa';
import fc from 'fast-check';
import { write } from './world.js';

const NAMES = ['plain', 'with space', 'naïve', 'Привет', '日本語', 'مرحبا'];
const BRANCHES = ['main', 'feature', 'task-ветка', 'task-b', 'host-枝', 'host-b'];

/** With fixed dates, equal work gives equal commits. */
const PRELUDE = `export LC_ALL=C GIT_EDITOR=: GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000'
  save() { git add -A; git commit -qm "$1"; }; first() { ls -d "$1"/* | head -n 1; }`;

/** `trees` is where this side keeps its worktrees, and `own` is a branch that only this side checks out. */
const WORK = {
  edit: ({ name, n }) => `echo ${n} >> '${name}'; echo ${n} > .env`,
  stage: ({ name, n }) => `echo ${n} >> '${name}'; git add -A`,
  commit: ({ name, n }) => `echo ${n} >> '${name}'; printf '${n}\\r\\n' > dos.txt; save ${n}`,
  script: ({ name, n }) => `echo ${n} > run; chmod +x run; ln -sf '${name}' link; save ${n}`,
  switch: ({ own }) => `git switch ${own} || git switch -c ${own}`,
  detach: () => 'git switch --detach',
  merge: ({ branch }) => `git merge ${branch} || git merge --abort`,
  rebase: ({ branch }) => `git rebase ${branch} || git rebase --abort`,
  reset: ({ branch }) => `git reset --hard ${branch}`,
  stash: ({ name, n }) => `echo ${n} >> '${name}'; git stash -u`,
  unstash: () => 'git stash pop',
  lfs: ({ name, n }) => `echo '*.bin filter=lfs -text' > .gitattributes; echo ${n} > '${name}.bin'; save ${n}`,
  nested: ({ name, n }) => `git init 'nest ${name}'; (cd 'nest ${name}' && echo ${n} > f && save ${n}); save ${n}`,
  addWorktree: ({ trees, name, n }) => `git worktree add -b tree-${n} '${trees}/${n} ${name}'`,
  useWorktree: ({ trees, n }) =>
    `tree=$(first ${trees}); test -n "$tree" && (cd "$tree" && echo ${n} > f && save ${n})`,
  moveWorktree: ({ trees, n }) => `git worktree move "$(first ${trees})" ${trees}/moved-${n}`,
  removeWorktree: ({ trees }) => `git worktree remove --force "$(first ${trees})"`,
};

const step = fc.record({
  who: fc.constantFrom('task', 'task', 'task', 'task', 'task', 'host', 'host', 'host', 'upkeep', 'end of turn'),
  kind: fc.constantFrom(...Object.keys(WORK)),
  name: fc.constantFrom(...NAMES),
  branch: fc.constantFrom(...BRANCHES),
  side: fc.nat(1),
});

export function sequences(seed, count) {
  return fc.sample(fc.noBias(fc.array(step, { minLength: 8, maxLength: 16 })), { seed, numRuns: count });
}

function scriptOf({ who, kind, side, ...rest }, n, root) {
  if (who === 'upkeep') return `cd ${root}/feature; git status; git ls-files; git worktree list`;
  const isTask = who === 'task';
  const details = { ...rest, n, own: BRANCHES[(isTask ? 2 : 4) + side], trees: isTask ? '.trees' : '../trees' };
  // Half of the host's edits are made in the task's own worktree.
  const isInFeature = isTask || (side === 1 && ['edit', 'stage', 'commit', 'stash'].includes(kind));
  return `cd ${root}/${isInFeature ? 'feature' : 'main'}; ${WORK[kind](details)}`;
}

const SET_UP = 'git init -qb main main; cd main; echo 0 > plain; save first; git worktree add -qb feature ../feature';

const STATE = `git -C main for-each-ref; git -C main stash list --format=%H
  find . -name .git -prune -printf '%h\\n' | sort | while read -r tree; do
    echo "== $tree"; git -C "$tree" symbolic-ref -q HEAD; git -C "$tree" rev-parse HEAD; git -C "$tree" ls-files --stage
  done 2>&1
  git -C main worktree list --porcelain | grep -e ^worktree -e ^prunable | sort
  find . -name .git -prune -o -printf '%p %y %m %l\\n' | sort
  find . -name .git -prune -o -type f -exec cksum {} + | sort`;

/** A task that runs each line that it is sent. */
function startTask(world, cwd) {
  const queue = write(join(cwd, '..', 'main', '.git', 'queue'), '');
  const loop = `until test -s ${queue}; do sleep 0.01; done; line=$(cat ${queue}); : > ${queue}; test "$line" != end`;
  const running = world.inGuest(`${PRELUDE}; while ${loop}; do (eval "$line") >/dev/null 2>&1; echo; done`, { cwd });
  const answers = createInterface({ input: running.stdout })[Symbol.asyncIterator]();
  const send = (line, answer) => {
    renameSync(write(`${queue}.next`, line), queue);
    return answer;
  };
  return { run: (line) => send(line, answers.next()), end: () => send('end', running) };
}

/** Gives the world's user an ignore file, line-end settings and LFS. */
export function setUpUser(world) {
  write(join(world.home, '.config/git/ignore'), '.env\n.trees\n');
  world.git(world.root, 'config', '--global', 'core.autocrlf', 'input');
  world.git(world.root, 'lfs', 'install', '--skip-repo');
}

/** The refs, HEADs, indexes and files that each way ends with, and whatever the launcher complained of. */
export async function runBothWays(world, steps) {
  const root = join(world.dataHome, 'repos', 'compared');
  const sh = (script) =>
    execa('sh', ['-c', `${PRELUDE}; ${script}`], { cwd: root, env: world.env, extendEnv: false, reject: false });
  const startAfresh = () => {
    rmSync(root, { recursive: true, force: true });
    write(join(root, 'trees', '.keep'), '');
    return sh(SET_UP);
  };
  await startAfresh();
  await sh(steps.flatMap((each, n) => (each.who === 'end of turn' ? [] : `(${scriptOf(each, n, root)})`)).join('\n'));
  const without = (await sh(STATE)).stdout;

  await startAfresh();
  const results = [];
  let task;
  for (const [n, each] of [...steps, { who: 'end of turn' }].entries()) {
    if (each.who === 'host') await sh(scriptOf(each, n, root));
    if (each.who === 'upkeep')
      results.push(await world.upkeep(`{ ${scriptOf(each, n, root)}; } 2>&1`, `${root}/feature`));
    if (each.who === 'task') {
      task ??= startTask(world, `${root}/feature`);
      await task.run(scriptOf(each, n, root));
    }
    if (each.who === 'end of turn' && task) {
      results.push(await task.end());
      task = undefined;
    }
  }
  const complaints = results
    .filter(({ failed, stderr }) => failed || /git guard/.test(stderr))
    .map(({ stderr }) => stderr);
  return { without, withLauncher: (await sh(STATE)).stdout, complaints };
}
