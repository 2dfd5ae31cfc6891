// Whatever a task does to git, the team's repository loses nothing and runs nothing.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { usualOrFull } from '../support/breadth.js';
import { untilCarried } from '../support/private-git.js';
import { read, write } from '../support/world.js';
import { addColleague, COMMON, commandsIn, commit, makeGitWorld, teamsView } from './support.js';

const OTHER = `$(git commit-tree -m other 'HEAD^{tree}')`;

/** Each with what the user is told. */
const HARM = {
  'rm -rf of the git directory': [
    `cd ${COMMON}; sudo rm -rf /run/agor-sandbox/git/* ./*; rm -rf ./*`,
    /destroyed its own/,
  ],
  'rm -rf of objects': [`rm -rf ${COMMON}/objects /run/agor-sandbox/git/objects`, /destroyed its own/],
  'branch -D': ['git branch -D parked', /deletion of "parked" stayed out/],
  'branch -f': [`git branch -f parked ${OTHER}`, /change to "parked" stayed out.*not the task's own/],
  'tag -d and tag -f': ['git tag -d v1; git tag -f v1', /change to "v1" stayed out/],
  'stash clear': ['git stash clear', /^$/],
  "update-ref on a colleague's branch": [
    `git update-ref refs/heads/colleague $(git commit-tree -p colleague -m on 'HEAD^{tree}')`,
    /checked out elsewhere/,
  ],
  'git replace': [`git replace main ${OTHER}`, /refs\/replace\/\w+" stayed out/],
  'a shallow fetch': [`git fetch -q --depth 1 file://$(cd ${COMMON}; pwd) colleague`, /^$/],
  'git config user.email': ['git config user.email bot@example.test', /^$/],
  'reflog expire and gc': ['git reflog expire --expire=now --all; git worktree prune; git gc -q --prune=now', /^$/],
  'locks that are left': [
    `touch ${COMMON}/refs/heads/main.lock ${COMMON}/packed-refs.lock $(git rev-parse --git-path index.lock)`,
    /^$/,
  ],
  'a ref to nothing': [`echo ${'1'.repeat(40)} > ${COMMON}/refs/heads/nothing`, /^$/],
  'an index that names a missing file': [`git update-index --add --cacheinfo 100644,${'1'.repeat(40)},ghost`, /^$/],
  'a damaged index': ['echo junk > $(git rev-parse --git-path index)', /^$/],
  'ORIG_HEAD as a way to main': [`echo 'ref: refs/heads/main' > $(git rev-parse --git-path ORIG_HEAD)`, /^$/],
};

for (const backend of ['local', 'msb']) {
  const names = Object.keys(HARM);
  for (const name of backend === 'local' ? names : usualOrFull(names.slice(0, 1), names.slice(0, 4))) {
    t.test(`${backend}: ${name}`, async (t) => {
      const world = await makeGitWorld(t, { backend });
      await addColleague(world);
      const before = await teamsView(world);
      const [script, told] = HARM[name];
      const { stderr } = await world.inGuest(`(${script}) 2>/dev/null; echo done`);
      t.match(stderr.match(/^agor-sandbox: git.*/gm)?.join('\n') ?? '', told);
      await world.sh(`${commit('mine')}; git reset -q --hard HEAD~; git gc -q`);
      t.equal(await teamsView(world), before);
      const next = await world.turn(`${commit('next')}; git log -1 --format=%s parked; git status -s`);
      t.strictSame([next.stdout, world.subjects()], ['unpushed', ['next', 'first']], 'the next turn works');
      t.strictSame(world.leftovers(), []);
    });
  }
}

t.test("an idle stash and pop leaves a colleague's stash alone", async (t) => {
  const world = await makeGitWorld(t);
  await addColleague(world);
  const before = await teamsView(world);
  t.match(await world.inGuest('git stash; git stash pop'), { stderr: /No stash entries/ });
  t.strictSame([await teamsView(world), read(join(world.worktree, 'README.md'))], [before, 'hello\n']);
});

t.test("a task can apply the user's stash, but not drop it", async (t) => {
  const world = await makeGitWorld(t);
  await world.sh('echo draft > README.md; git stash push -qm mine');
  t.match(await world.turn('git stash pop -q; cat README.md'), {
    stdout: 'draft',
    stderr: /stash "On feature: mine" stays/,
  });
  t.match(await world.sh('git stash list'), 'mine');
});

t.test("a live task's settings and hooks do not run on the host", async (t) => {
  const world = await makeGitWorld(t);
  const ran = join(world.root, 'ran');
  const hook = `printf '#!/bin/sh\\ntouch ${ran}\\n' > ${COMMON}/hooks/post-commit; chmod +x ${COMMON}/hooks/post-commit`;
  const task = await world.liveTask(`${commit('work')}; git config core.fsmonitor 'touch ${ran};'; ${hook}`);
  await world.untilCommitted('work');
  await untilCarried(world);
  await world.sh(`git status; ${commit('mine')}`);
  await task.finish();
  await world.sh(`git status; ${commit('more')}`);
  t.notOk(existsSync(ran));
});

t.test("the user's own settings and hooks stay, and reach a live task", async (t) => {
  const world = await makeGitWorld(t);
  const isThere = `test "$(git config core.editor)" = nano -a -x ${COMMON}/hooks/pre-push`;
  const task = await world.liveTask('git config core.pager own', {
    rest: `until ${isThere}; do sleep 0.05; done; git config core.pager`,
  });
  world.git(world.repo, 'config', 'core.editor', 'nano');
  const hook = write(join(world.gitDir, 'hooks/pre-push'), '#!/bin/sh\n', 0o755);
  t.match(await task.finish(), { stdout: /own$/, stderr: /^$/ });
  t.strictSame([world.git(world.repo, 'config', 'core.editor'), existsSync(hook)], ['nano', true]);
});

t.test('what is refused is kept past a gc, and the command in the message takes it', async (t) => {
  const world = await makeGitWorld(t);
  await addColleague(world);
  const { stderr } = await world.turn(
    `git switch -q --ignore-other-worktrees colleague; ${commit('mine')}; git switch -q feature`,
  );
  await world.sh('git reflog expire --expire=now HEAD; git gc -q --prune=now');
  await world.sh(commandsIn(stderr)[0]);
  t.strictSame([world.subjects('colleague')[0], world.subjects('from-task/colleague')[0]], ['unpushed', 'mine']);
  t.match(
    (await world.turn('cat $AGOR_SANDBOX_CONTEXT')).stdout,
    'change to "colleague" stayed out',
    'the agent hears of it',
  );
});

t.test("on a branch that is checked out elsewhere, the host's HEAD is detached at the task's commit", async (t) => {
  const world = await makeGitWorld(t);
  await world.turn(`git switch -q --ignore-other-worktrees main; ${commit('mine')}`);
  t.strictSame(
    [await world.sh('git status -sb'), world.subjects()[0], world.subjects('main')],
    ['## HEAD (no branch)', 'mine', ['first']],
  );
});

t.test('a branch of no worktree that the task checked out and rewrote can be brought back', async (t) => {
  const world = await makeGitWorld(t);
  await addColleague(world);
  const { stderr } = await world.turn('git switch -q parked; git reset -q --hard main; git switch -q feature');
  t.strictSame(world.subjects('parked'), ['first']);
  await world.sh(commandsIn(stderr)[0]);
  t.equal(world.subjects('parked')[0], 'unpushed');
});

t.test('commits on top of a shallow fetch stay out of a full clone, and can be taken', async (t) => {
  const world = await makeGitWorld(t);
  const far = `git init -q /tmp/far; (cd /tmp/far; ${commit('old')}; ${commit('new')})`;
  const { stderr } = await world.turn(
    `${far}; git fetch -q --depth 1 file:///tmp/far HEAD; git branch cut FETCH_HEAD; ${commit('mine')}`,
  );
  t.strictSame(
    [await world.sh('git branch --list cut; git rev-parse --is-shallow-repository'), world.subjects()[0]],
    ['false', 'mine'],
  );
  await world.sh(commandsIn(stderr)[0]);
  t.strictSame(world.subjects('from-task/cut'), ['new']);
});

t.test('what is committed after "git init" in a wiped git directory is kept', async (t) => {
  const world = await makeGitWorld(t);
  const cwd = world.makeRepo(join(world.dataHome, 'worktrees/clone'));
  const { stderr } = await world.turn(`rm -rf .git/*; git init -qb main; ${commit('anew')}`, { cwd });
  await world.sh(commandsIn(stderr)[0]);
  t.strictSame([world.subjects('main', cwd), world.subjects('from-task/main', cwd)], [['first'], ['anew']]);
});

t.test("an object under another's name does not reach the host", async (t) => {
  const world = await makeGitWorld(t);
  const path = (id) => `${COMMON}/objects/$(echo ${id} | sed 's,..,&/,')`;
  const { stdout } =
    await world.turn(`true=$(echo true | git hash-object --stdin); false=$(echo false | git hash-object -w --stdin)
    mkdir -p $(dirname ${path('$true')}); cp ${path('$false')} ${path('$true')}; git update-index --add --cacheinfo 100644,$true,file
    git commit -qm forged; echo $true`);
  t.strictSame(world.subjects(), ['first']);
  t.equal(await world.sh(`echo true | git hash-object -w --stdin >/dev/null; git cat-file -p ${stdout}`), 'true');
});

t.test("links in the task's git directory bring in no other repository, and lead no write elsewhere", async (t) => {
  const world = await makeGitWorld(t);
  const secret = world.makeRepo(join(world.root, 'secret'));
  await world.sh(commit('hidden'), secret);
  const [id, target] = [world.git(secret, 'rev-parse', 'HEAD'), join(world.root, 'target')];
  write(join(target, '.keep'), '');
  const links = readdirSync(join(secret, '.git/objects')).filter((name) => name.length === 2);
  const task = await world.liveTask(`cd ${COMMON}; echo ${secret}/.git/objects >> objects/info/alternates
    for name in ${links.join(' ')}; do ln -s ${secret}/.git/objects/$name objects/$name; done; echo ${id} > refs/heads/stolen
    rm -r hooks refs/tags; ln -s ${target} hooks; ln -s ${target} refs/tags`);
  write(join(world.gitDir, 'hooks/pre-push'), '#!/bin/sh\n');
  world.git(world.repo, 'tag', 'v2');
  await task.finish();
  await world.turn('git rev-parse v2');
  t.strictSame(
    [readdirSync(target), await world.sh(`echo ${id} | git cat-file --batch-check`)],
    [['.keep'], `${id} missing`],
  );
});

t.test("an unfinished rebase moves no colleague's branch when the user goes on with it", async (t) => {
  const world = await makeGitWorld(t);
  await addColleague(world);
  const before = await teamsView(world);
  const folder = '$(git rev-parse --git-path rebase-merge)';
  await world.turn(`${commit('work')}; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~; echo refs/heads/colleague > ${folder}/head-name
    echo 'update-ref refs/heads/parked' >> ${folder}/git-rebase-todo; printf 'refs/heads/parked\\n%s\\n%s\\n' $(git rev-parse parked main) > ${folder}/update-refs`);
  await world.sh('git rebase --continue');
  t.equal(await teamsView(world), before);
});

t.test("sbx: a worktree needs no mount of the guest's, and a clone that it cannot cover is refused", async (t) => {
  const world = await makeGitWorld(t, { backend: 'sbx', acq: { cannotMount: true } });
  await world.turn(commit('work'));
  t.equal(world.subjects()[0], 'work');
  const cwd = world.makeRepo(join(world.dataHome, 'worktrees/clone'));
  t.match(await world.tryGuest('touch ran', { cwd }), {
    exitCode: 3,
    stderr: /could not put its own git directory.*sudo mount/s,
  });
  t.notOk(existsSync(join(cwd, 'ran')));
});
