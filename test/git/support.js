import { join } from 'node:path';
import { execa } from 'execa';
import { until } from '../support/wait.js';
import { makeQuickWorld, write } from '../support/world.js';

export const COMMON = '"$(git rev-parse --git-common-dir)"';
export const commit = (name) => `echo ${name} > ${name}; git add ${name}; git commit -qm ${name}`;

/** A world with `sh`, which runs a script on the host, by default in the task's worktree. */
export async function makeGitWorld(t, options) {
  const world = await makeQuickWorld(t, options);
  world.sh = async (script, cwd = world.worktree) =>
    (await execa('sh', ['-ec', script], { cwd, env: { ...world.env, GIT_EDITOR: ':' }, extendEnv: false })).stdout;
  world.subjects = (ref = 'HEAD', cwd = world.worktree) => world.git(cwd, 'log', '--format=%s', ref, '--').split('\n');
  world.untilCommitted = (subject, ref) =>
    until(`the host has "${subject}"`, () => world.subjects(ref).includes(subject));
  /** Runs a task's script, which must succeed. */
  world.turn = async (script, params) => {
    const result = await world.inGuest(`set -e; export GIT_EDITOR=:; ${script}`, params);
    if (result.failed) throw new Error(`the turn failed: ${result.stderr}`);
    return result;
  };
  return world;
}

/** Adds a colleague, with a worktree, a commit and a stash that are nowhere else, and a branch and a tag of no worktree. */
export async function addColleague(world) {
  const folder = world.addWorktree('colleague');
  await world.sh(`${commit('unpushed')}; git branch parked; git tag v1; echo draft > README.md; git stash -q`, folder);
  write(join(folder, 'staged'), 'only in the index');
  world.git(folder, 'add', 'staged');
  return folder;
}

/** All that the team can see of the repository, other than the task's own branch. */
export function teamsView(world) {
  const script = `git for-each-ref | grep -v -e refs/agor-sandbox/ -e refs/heads/feature; git stash list; git reflog colleague
    git log --format=%s colleague; git -C ${join(world.worktree, '../colleague')} show :staged; cat .git/config; ls .git/hooks
    find .git -name '*.lock' -o -name shallow; git fsck --no-dangling 2>&1`;
  return world.sh(script, world.repo);
}

/** The commands in our messages that take something. */
export function commandsIn(stderr) {
  return [...stderr.matchAll(/To (?:take it|bring it back): (.*)/g)].map(([, command]) => command);
}
