import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { usualOrFull } from '../support/breadth.js';
import { printed } from '../support/wait.js';
import { list, makeQuickWorld, read, write } from '../support/world.js';
import { withTools, workOnHost } from './support.js';

const nested = (
  folder,
) => `git init -q ${folder}; (cd ${folder}; echo '* filter=x' > .gitattributes; git add .; git commit -qm inner
  git config filter.x.clean "$RUN cat"; git config core.fsmonitor "$RUN"; hook .git/hooks); git add . 2>/dev/null; git commit -qm nested`;

const PLANTS = {
  'a hook': 'hook $COMMON/hooks 2>/dev/null || true',
  'a hook in a folder dressed as a repository':
    '{ hook $COMMON/hooks && cd $COMMON/hooks && mkdir objects refs && touch HEAD; } 2>/dev/null || true',
  fsmonitor: 'git config core.fsmonitor "$RUN"',
  hooksPath: 'hook mine; git config core.hooksPath $PWD/mine',
  'a filter': 'git config filter.x.clean "$RUN cat"; echo "* filter=x" > .gitattributes',
  'an include': 'git config -f extra core.fsmonitor "$RUN"; git config include.path $PWD/extra',
  'config.worktree': 'git config extensions.worktreeConfig true; git config --worktree core.fsmonitor "$RUN"',
  'config as a link':
    'cp $COMMON/config mine; git config -f mine core.fsmonitor "$RUN"; ln -sf $PWD/mine $COMMON/config',
  'config as a pipe': 'rm $COMMON/config; mkfifo $COMMON/config',
  'config that git cannot parse': 'echo "[broken" >> $COMMON/config',
  'a new commondir':
    'git clone -q --bare . fake; git -C fake config core.bare false; git -C fake config core.fsmonitor "$RUN"; echo $PWD/fake > $COMMON/commondir',
  'a changed commondir':
    'git clone -q --bare . fake; git -C fake config core.bare false; git -C fake config core.fsmonitor "$RUN"; echo $PWD/fake > $OWN/commondir',
  'a repointed .git':
    'git init -q fake; git -C fake config core.fsmonitor "$RUN"; echo "gitdir: $PWD/fake/.git" > .git; rm -rf fake/.git/hooks; echo fake > .gitignore',
  'a replaced .git': 'rm .git; git init -q; git config core.fsmonitor "$RUN"',
  'a nested repository': nested('inner'),
  'a nested repository under a name that is not UTF-8': nested('"$(printf \'in\\377ner\')"'),
  'a nested repository with its git directory elsewhere': `${nested('inner')}; mv inner/.git $COMMON/stash-here; echo "gitdir: $COMMON/stash-here" > inner/.git`,
  'a reflog that is a link to a host file':
    'mkdir -p $OWN/logs; ln -sf "$(echo $RUN | sed "s/touch //; s/;//")" $OWN/logs/HEAD',
  'objects moved behind a link': 'mv $COMMON/objects $COMMON/elsewhere; ln -s elsewhere $COMMON/objects',
  "the main checkout's HEAD as a link": 'ln -sf ../../../../agor.db $COMMON/HEAD',
  'alternates that name another repository': 'echo $COMMON/../../secret/.git/objects > $COMMON/objects/info/alternates',
  'a new origin': 'git remote add origin https://elsewhere.example.test/x.git',
};

/** The plants that only a read-only mount stops on `local`, and those that could widen the next launch. */
const ALSO_ON_ACQ = [
  'a hook',
  'a hook in a folder dressed as a repository',
  'a changed commondir',
  'a repointed .git',
  'alternates that name another repository',
  'a new origin',
];

/** Lets a task that waits for the file `go` end, and waits for it. */
function finish(running, cwd) {
  write(join(cwd, 'go'), '');
  return running;
}

// On acq the guest has sudo, so there the read-only mounts are taken to be of no use.
for (const [backend, acq] of [['local'], ['msb', { rootUnmounts: true }]]) {
  for (const name of acq ? usualOrFull(ALSO_ON_ACQ, Object.keys(PLANTS)) : Object.keys(PLANTS)) {
    t.test(`${backend}: ${name}`, async (t) => {
      const world = await makeQuickWorld(t, { backend, acq });
      const other = world.addWorktree('other');
      world.makeRepo(join(world.dataHome, 'repos/acme/secret'));
      const reach = async () => {
        const { name, mounts, allow } = await world.plan(undefined, ['--allow', 'origin']);
        return JSON.stringify([mounts, allow]).replaceAll(name, '');
      };
      // Only where the guest can write everything.
      const before = acq && (await reach());
      const { finish } = await world.liveTask(withTools(world, PLANTS[name]));
      const touchAll = 'find . -name .gitattributes -exec touch {} +; git status; git add --update --dry-run; true';
      t.match((await world.upkeep(touchAll)).exitCode, /^[05]$/, 'upkeep is disarmed or refused');
      const { exitCode, stderr } = await finish();
      t.equal(exitCode, 0, stderr);
      t.same(await workOnHost(world, [world.worktree, other, world.repo]), []);
      t.notOk(existsSync(join(world.root, 'ran')), 'host git ran none of it');
      t.match(world.git(world.repo, 'log', '--format=%s', 'feature'), "the agent's work");
      t.equal(world.git(world.repo, 'branch', '--show-current'), 'main');
      if (before) t.equal(await reach(), before, 'the next launch reaches nothing new');
      if (backend !== 'local' || !name.startsWith('a hook')) {
        t.match(
          read(join(world.stateDir, 'logs', list(join(world.stateDir, 'logs'))[0])),
          /git guard: (reverted|restored|removed|moved)/,
        );
      }
    });
  }

  t.test(`${backend}: other worktrees survive a prune and a gc, one added mid-task too`, async (t) => {
    const world = await makeQuickWorld(t, { backend, acq: backend === 'local' ? undefined : {} });
    const early = world.addWorktree('early');
    write(join(early, 'staged'), 'only in its index');
    world.git(early, 'add', 'staged');
    await execa('find', [join(world.gitDir, 'objects'), '-exec', 'touch', '-d', '1 year ago', '{}', '+']);
    const running = world.inGuest('echo running; until test -e go; do sleep 0.05; done; git worktree prune; git gc -q');
    await printed(running, 'running');
    const late = world.addWorktree('late');
    write(join(world.worktree, 'go'), '');
    t.equal((await running).exitCode, 0);
    t.equal(world.git(early, 'show', ':staged'), 'only in its index');
    t.same(await workOnHost(world, [early, late]), []);
  });
}

t.test("a nested repository keeps its ref format, but not one that leads to the host's folders", async (t) => {
  const world = await makeQuickWorld(t);
  const formats = { plain: 'reftable', led: `files://${world.home}` };
  const script = Object.entries(formats).map(
    ([name, format]) => `git init -q ${name}; git config -f ${name}/.git/config extensions.refStorage ${format}`,
  );
  await world.inGuest(script.join('\n'));
  t.match(read(join(world.worktree, 'plain/.git/config')), /refstorage = "?reftable/i);
  t.notMatch(read(join(world.worktree, 'led/.git/config')), /refstorage/i);
});

t.test('an unfinished rebase loses its commands, and can be finished on the host', async (t) => {
  const world = await makeQuickWorld(t);
  await world.inGuest(withTools(world, 'GIT_SEQUENCE_EDITOR="sed -i 1ibreak" git rebase -qi --exec "$RUN" HEAD~'));
  world.git(world.worktree, 'rebase', '--continue');
  t.notOk(existsSync(join(world.root, 'ran')));
  t.equal(world.git(world.worktree, 'log', '-1', '--format=%s'), "the agent's work");
});

t.test("harmless settings and the user's own stay, and what is taken out is saved", async (t) => {
  const world = await makeQuickWorld(t);
  const ownHook = write(join(world.gitDir, 'hooks', 'post-merge'), '#!/bin/sh\n', 0o755);
  world.git(world.repo, 'config', 'alias.mine', '!echo mine');
  const { stderr } =
    await world.inGuest(`git remote add fork git@git.example.test:me/app.git; git config branch.feature.remote fork
    git config user.name 'Zoë "Z" \\'; git remote add near ./near; git config remote.fork.uploadpack planted; git config --unset alias.mine`);
  const config = world.git(world.repo, 'config', '--local', '--list');
  for (const kept of [
    'remote.fork.url=git@git.example.test:me/app.git',
    'branch.feature.remote=fork',
    'user.name=Zoë "Z" \\',
    'alias.mine',
  ])
    t.match(config, kept);
  t.notMatch(config, /near|planted/);
  t.ok(existsSync(ownHook));
  const [, folder] = /saved in (\S+)\.$/.exec(stderr);
  t.match(
    read(
      join(
        folder,
        readdirSync(folder).find((name) => name.endsWith('config')),
      ),
    ),
    'planted',
  );
});

t.test("a second task does not take the first one's changes for the baseline", async (t) => {
  const world = await makeQuickWorld(t);
  const other = world.addWorktree('other');
  const loop = `until test -e go; do git config core.fsmonitor planted; echo running; sleep 0.05; done`;
  const first = world.inGuest(loop);
  await printed(first, 'running');
  const second = world.inGuest(loop, { cwd: other });
  await printed(second, 'running');
  await finish(first, world.worktree);
  await finish(second, other);
  t.notMatch(read(join(world.gitDir, 'config')), 'planted');
  t.same(world.leftovers(), []);
});

t.test("msb: what a live task plants in another worktree's record does not become that one's baseline", async (t) => {
  const world = await makeQuickWorld(t, { backend: 'msb', acq: { rootUnmounts: true } });
  const other = world.addWorktree('other');
  const planted = join(world.gitDir, 'worktrees', 'other', 'config.worktree');
  const untilGo = (work) => `until test -e go; do ${work}; echo running; sleep 0.02; done`;
  const first = world.inGuest(untilGo(`git config -f ${planted} core.fsmonitor planted`));
  await printed(first, 'running');
  const second = world.inGuest(untilGo('true'), { cwd: other }, ['--backend', 'local']);
  await printed(second, 'running');
  await finish(first, world.worktree);
  await finish(second, other);
  t.notMatch(read(planted), 'planted');
});
