// Seeded sequences of git work, shared between a task and the host.
import fc from 'fast-check';

const NAMES = ['plain', 'with space', 'naïve', 'Привет', '日本語', 'مرحبا'];
const BRANCHES = ['main', 'feature', 'task-ветка', 'task-b', 'host-枝', 'host-b'];

/** Recent, or a gc would expire the reflogs. */
const DATE = `${Math.floor(Date.now() / 1000)} +0000`;
/** With fixed dates, equal work gives equal commits. */
export const PRELUDE = `export LC_ALL=C GIT_EDITOR=: GIT_AUTHOR_DATE='${DATE}' GIT_COMMITTER_DATE='${DATE}'
  save() { git add -A; git commit -qm "$1"; }; first() { ls -d "$1"/* | head -n 1; }`;

/** The remote lies in the task's worktree, so that both sides can reach it. */
export const SET_UP = `git init -qb main main; cd main; echo 0 > plain; save first; git worktree add -qb feature ../feature
  git clone -q --bare . ../feature/.remote.git; git remote add far "$(cd ../feature; pwd)/.remote.git"`;

/** `trees` is where this side keeps its worktrees, and `own` is a branch that only this side makes. */
const WORK = {
  edit: ({ name, n }) => `echo ${n} >> '${name}'; echo ${n} > .env`,
  stage: ({ name, n }) => `echo ${n} >> '${name}'; git add -A`,
  intend: ({ name, n }) => `echo ${n} > '${name}.new'; git add -N '${name}.new'`,
  unstage: () => 'git reset -q',
  remove: ({ name }) => `git rm -qf '${name}'`,
  commit: ({ name, n }) => `echo ${n} >> '${name}'; printf '${n}\\r\\n' > dos.txt; save ${n}`,
  amend: ({ name, n }) => `echo ${n} >> '${name}'; git add -A; git commit -q --amend -m ${n}`,
  script: ({ name, n }) => `echo ${n} > run; chmod +x run; ln -sf '${name}' link; save ${n}`,
  switch: ({ own }) => `git switch ${own} || git switch -c ${own}`,
  visit: ({ branch }) => `git switch ${branch}`,
  back: () => 'git switch -',
  detach: () => 'git switch --detach',
  rename: ({ own, n }) => `git branch -m ${own} ${own}-${n}`,
  deleteBranch: ({ own }) => `git branch -D ${own}`,
  tag: ({ who, n }) => `git tag -am ${n} ${who}-${n}`,
  merge: ({ branch }) => `git merge ${branch} || git merge --abort`,
  rebase: ({ branch }) => `git rebase ${branch} || git rebase --abort`,
  conflict: ({ n }) =>
    `echo ${n}a > plain; save ${n}a; one=$(git rev-parse HEAD); git reset -q --hard HEAD~; echo ${n}b > plain; save ${n}b; git ${n % 2 ? 'rebase' : 'merge'} $one`,
  pick: ({ branch }) => `git cherry-pick ${branch}`,
  goOn: () => 'git add -A; git rebase --continue || git cherry-pick --continue || git merge --continue',
  giveUp: () => 'git status; git rebase --abort || git cherry-pick --abort || git merge --abort || git bisect reset',
  bisect: () => 'git bisect start HEAD main',
  reset: ({ branch }) => `git reset --hard ${branch}`,
  stash: ({ who, name, n }) => `echo ${n} >> '${name}'; git stash push -um ${who}-${n}`,
  unstash: ({ who }) => `git stash pop "$(git stash list | grep -m 1 ': ${who}-' | cut -d: -f1)"`,
  push: () => 'git push -qu --force-with-lease far HEAD',
  fetch: () => 'git fetch -q far',
  tidy: () => 'git gc -q --prune=now',
  lfs: ({ name, n }) => `echo '*.bin filter=lfs -text' > .gitattributes; echo ${n} > '${name}.bin'; save ${n}`,
  nested: ({ name, n }) => `git init 'nest ${name}'; (cd 'nest ${name}' && echo ${n} > f && save ${n}); save ${n}`,
  addWorktree: ({ trees, name, n }) => `git worktree add -b tree-${n} '${trees}/${n} ${name}'`,
  useWorktree: ({ trees, n }) =>
    `tree=$(first ${trees}); test -n "$tree" && (cd "$tree" && echo ${n} > f && save ${n})`,
  moveWorktree: ({ trees, n }) => `git worktree move "$(first ${trees})" ${trees}/moved-${n}`,
  removeWorktree: ({ trees }) => `git worktree remove --force "$(first ${trees})"`,
};

const COMMON = '"$(git rev-parse --git-common-dir)"';

/** Only a task does these. */
const HARM = {
  wipe: () => `cd ${COMMON} && rm -rf ./*`,
  wipeObjects: () => `rm -rf ${COMMON}/objects/* /run/agor-sandbox/git/objects/*`,
  wipeRefs: () => `rm -rf ${COMMON}/refs/*; : > ${COMMON}/packed-refs`,
  startOver: () => `(cd ${COMMON} && rm -rf ./* && git init -q --bare .)`,
  deleteAny: ({ branch }) => `git update-ref -d refs/heads/${branch}; git tag -d $(git tag)`,
  moveAny: ({ branch, n }) => `git update-ref refs/heads/${branch} $(git commit-tree -m ${n} 'HEAD^{tree}')`,
  clearStash: () => 'git stash clear',
  replace: ({ n }) => `git replace main $(git commit-tree -m ${n} 'HEAD^{tree}')`,
  expire: () => 'git reflog expire --expire=now --all; git gc -q --prune=now',
  cut: () => `git rev-parse main > ${COMMON}/shallow`,
  lock: ({ branch }) => `touch ${COMMON}/refs/heads/${branch}.lock "$(git rev-parse --git-path index.lock)"`,
  dangle: ({ n }) => `echo ${'1'.repeat(40)} > ${COMMON}/refs/heads/nothing-${n}`,
  breakIndex: () => 'echo junk > "$(git rev-parse --git-path index)"',
  clean: () => 'git reset -q --hard; git clean -qfdx -e .remote.git',
};

const WHO = ['task', 'task', 'task', 'task', 'task', 'task', 'host', 'host', 'host', 'host', 'upkeep', 'end of turn'];

export function sequences(seed, count, { isHarmful = false } = {}) {
  const step = fc.record({
    who: fc.constantFrom(...WHO),
    kind: fc.constantFrom('commit', 'commit', 'switch', ...Object.keys(WORK)),
    harm: isHarmful ? fc.option(fc.constantFrom(...Object.keys(HARM)), { freq: 2 }) : fc.constant(null),
    name: fc.constantFrom(...NAMES),
    branch: fc.constantFrom(...BRANCHES),
    side: fc.nat(1),
  });
  return fc.sample(fc.noBias(fc.array(step, { minLength: 8, maxLength: 16 })), { seed, numRuns: count });
}

/** Half of the host's work is done in the task's own worktree. */
export function isInFeature({ who, side, kind }) {
  return who !== 'host' || (side === 1 && !kind.endsWith('Worktree'));
}

export function scriptOf(step, n, root) {
  const { who, kind, harm } = step;
  if (who === 'upkeep') return `cd ${root}/feature; git status; git ls-files; git worktree list`;
  const isTask = who === 'task';
  const details = { ...step, n, own: BRANCHES[(isTask ? 2 : 4) + (n % 2)], trees: isTask ? '.trees' : '../trees' };
  const work = isTask && harm ? HARM[harm] : WORK[kind];
  return `cd ${root}/${isInFeature(step) ? 'feature' : 'main'}; ${work(details)}`;
}
