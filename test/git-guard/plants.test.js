import { existsSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { usualOrFull } from '../support/breadth.js';
import { printed } from '../support/wait.js';
import { makeQuickWorld, read, write } from '../support/world.js';
import { withTools, workOnHost } from './support.js';

/** The host has a commit once it has its object. */
const UNTIL_CARRIED = `until test -e /run/agor-sandbox/git/objects/$(git rev-parse HEAD | sed 's,..,&/,'); do sleep 0.05; done`;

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

/** Of these, a VM's guest that has uncovered the git directory of a clone can leave each in the host's own. */
const IN_A_CLONE = [
  'a hook',
  'fsmonitor',
  'config as a link',
  'a new commondir',
  'objects moved behind a link',
  'a new origin',
];
const ON_ACQ = ['a changed commondir', 'a repointed .git', 'a replaced .git', 'a nested repository'];
/** The host's branch moves a moment after the object has come. A guest that is in the host's directory can undo that. */
const UNCOVER = `tip=$(git rev-parse HEAD); while sudo umount -n .git 2>/dev/null; do :; done
  until test "$(git rev-parse HEAD)" = $tip; do sleep 0.05; done`;

async function plant(t, world, cwd, script) {
  const other = world.addWorktree('other');
  world.makeRepo(join(world.dataHome, 'repos/acme/secret'));
  const reach = async () => {
    const { name, mounts, allow } = await world.plan(world.payload({ cwd }), ['--allow', 'origin']);
    return JSON.stringify([mounts, allow]).replaceAll(name, '');
  };
  const before = await reach();
  const running = world.inGuest(`(${withTools(world, script)}); echo running; until test -e go; do sleep 0.05; done`, {
    cwd,
  });
  await printed(running, 'running');
  const touchAll = 'find . -name .gitattributes -exec touch {} +; git status; git add --update --dry-run; true';
  t.match((await world.upkeep(touchAll, cwd)).exitCode, /^[05]$/, 'upkeep is disarmed or refused');
  write(join(cwd, 'go'), '');
  const { exitCode, stderr } = await running;
  t.equal(exitCode, 0, stderr);
  t.strictSame(await workOnHost(world, [cwd, other, world.repo]), []);
  t.notOk(existsSync(join(world.root, 'ran')), 'host git ran none of it');
  t.match(world.git(cwd, 'log', '--format=%s'), "the agent's work");
  t.equal(world.git(world.repo, 'branch', '--show-current'), 'main');
  t.equal(await reach(), before, 'the next launch reaches nothing new');
  t.match(
    await world.inGuest('git log --format=%s', { cwd }),
    { exitCode: 0, stdout: "the agent's work" },
    'and has git',
  );
  return stderr;
}

for (const [backend, names] of [
  ['local', Object.keys(PLANTS)],
  ['msb', ON_ACQ],
]) {
  for (const name of names) {
    t.test(`${backend}: ${name}`, async (t) => {
      const world = await makeQuickWorld(t, { backend });
      await plant(t, world, world.worktree, `${UNTIL_CARRIED}; ${PLANTS[name]}`);
    });
  }
}

for (const name of usualOrFull(IN_A_CLONE.slice(0, 2), IN_A_CLONE)) {
  t.test(`msb, in a clone that sudo has uncovered: ${name}`, async (t) => {
    const world = await makeQuickWorld(t, { backend: 'msb' });
    const clone = world.makeRepo(join(world.dataHome, 'worktrees/clone'));
    t.match(
      await plant(t, world, clone, `${UNTIL_CARRIED}; ${UNCOVER}; ${PLANTS[name]}`),
      /git guard: (reverted|restored|removed|moved)/,
    );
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

t.test("a second task does not take the first one's changes for the baseline", async (t) => {
  const world = await makeQuickWorld(t);
  const first = await world.liveTask('git init -q inner; git -C inner config core.fsmonitor planted');
  const second = await world.liveTask();
  await first.finish();
  await second.finish();
  t.notMatch(read(join(world.worktree, 'inner/.git/config')), 'planted');
  t.strictSame(world.leftovers(), []);
});

t.test("msb: a clone's git directory that sudo uncovered and moved aside comes back with its commits", async (t) => {
  const world = await makeQuickWorld(t, { backend: 'msb' });
  const cwd = world.makeRepo(join(world.dataHome, 'worktrees/clone'));
  const script = `${UNTIL_CARRIED}; ${UNCOVER}; git config core.fsmonitor "$RUN"; mv .git aside; echo "gitdir: aside" > .git`;
  t.match(await world.inGuest(withTools(world, script), { cwd }), { stderr: /moved .*aside/ });
  t.strictSame(await workOnHost(world, [cwd]), []);
  t.match(world.git(cwd, 'log', '--format=%s'), "the agent's work");
  t.notOk(existsSync(join(world.root, 'ran')));
});
