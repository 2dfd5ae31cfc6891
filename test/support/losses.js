// Mixes harm into a task's git work, and looks for anything of the team's that is gone.
import { join } from 'node:path';
import { runWithLauncher, startAfresh } from './differential.js';

const OF_THE_TEAM = `cd main; git tag v0; git branch colleague $(git commit-tree -p HEAD -m unpushed 'HEAD^{tree}')
  echo mine >> plain; git stash -q; cd ../feature; echo unsaved > notes; echo secret > .env`;
/** What only the host may change: the checkout of main, its tags and stashes, and how history reads. */
const HOSTS_OWN = `cd main; git symbolic-ref -q HEAD; git rev-parse HEAD colleague; git ls-files -s; git replace
  git tag -l --format='%(refname) %(objectname)' v0 'host-*'; git stash list --format='%H %gs' | grep -v ': task-'; cat .git/shallow`;
const TIPS = `git -C main for-each-ref --format='%(objectname)' refs/heads refs/tags; git -C feature rev-parse -q --verify HEAD`;
const FILES = `cd feature; find . -maxdepth 1 -type f ! -name .git -exec cksum {} + | sort`;
const HEALTH = `cd main; git fsck --connectivity-only --no-dangling 2>&1; find .git -name '*.lock'; git -C ../feature status 2>&1 >/dev/null | grep -v ^warning`;

/** Each turn in which the host did nothing is undone, and the undoing undone. Returns a line for each loss. */
export async function findLosses(world, steps) {
  const site = await startAfresh(world);
  const { sh, root } = site;
  await sh(OF_THE_TEAM);
  const losses = [];
  const expect = (what, wanted, found) => wanted === found || losses.push(`${what}: ${wanted} became ${found}`);
  const undo = () => world.cli(['undo', join(root, 'feature')]);
  let hosts = await sh(HOSTS_OWN);
  let turn;
  await runWithLauncher(world, site, steps, async (event, result) => {
    if (event === 'hosted') {
      hosts = await sh(HOSTS_OWN);
      turn = undefined;
      return;
    }
    expect("the host's own", hosts, await sh(HOSTS_OWN));
    if (event === 'before') turn = { tips: await sh(TIPS), files: await sh(FILES) };
    if (event !== 'after') return;
    expect('the launch', 0, result.exitCode && result.stderr);
    expect("the repository's health", '', await sh(HEALTH));
    if (!turn) return;
    const tips = turn.tips.trim().split('\n').join(' ');
    expect(
      'commits that no ref or reflog holds',
      '',
      await sh(`git -C main rev-list ${tips} --not --all --reflog 2>&1`),
    );
    if ((await sh(FILES)) === turn.files) return;
    const { stderr } = await undo();
    expect(`the files from before the turn (${stderr})`, turn.files, await sh(FILES));
    await undo();
  });
  return [...losses, ...world.leftovers()];
}
