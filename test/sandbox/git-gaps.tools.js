// What a repository keeps outside its own folders is named, and works once the advice is followed.
import { cpSync, mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { makeQuickWorld, makeWorld, read, write } from '../support/world.js';

const HOOK = '#!/bin/sh\necho Hooked >> "$1"\n';
const adviceIn = ({ stderr }) => /Add (--\w+) ([^\s,]+?)[.,](?:\s|$)/.exec(stderr)?.slice(1);

const LAYOUTS = {
  'a hook that links to the main checkout': (world) =>
    symlinkSync('../../scripts/commit-msg', join(world.gitDir, 'hooks/commit-msg')),
  'a hooks folder that is a link': (world) => {
    rmSync(join(world.gitDir, 'hooks'), { recursive: true });
    symlinkSync('../scripts', join(world.gitDir, 'hooks'));
  },
  'a hook that lies in the home folder itself': (world) =>
    symlinkSync(write(join(world.home, 'check'), HOOK, 0o755), join(world.gitDir, 'hooks/commit-msg')),
  'a hook behind a linked folder of dotfiles': (world) => {
    write(join(world.home, 'dotfiles/hooks/commit-msg'), HOOK, 0o755);
    symlinkSync('dotfiles/hooks', join(world.home, '.hooks'));
    symlinkSync(join(world.home, '.hooks/commit-msg'), join(world.gitDir, 'hooks/commit-msg'));
  },
  'an absolute hooksPath': (world) => world.git(world.repo, 'config', 'core.hooksPath', join(world.repo, 'scripts')),
  'a hooksPath under ~': (world) => {
    write(join(world.home, 'hooks/commit-msg'), HOOK, 0o755);
    world.git(world.repo, 'config', 'core.hooksPath', '~/hooks');
  },
};

for (const [name, arrange] of Object.entries(LAYOUTS)) {
  t.test(name, async (t) => {
    const world = await makeQuickWorld(t);
    write(join(world.repo, 'scripts/commit-msg'), HOOK, 0o755);
    arrange(world);
    const commit = (args) => world.inGuest('git commit -q --allow-empty -m Work; git log -1 --format=%s', {}, args);
    const after = await commit(adviceIn(await commit()));
    t.same([after.stdout, adviceIn(after)], ['Work Hooked', undefined]);
  });
}

t.test('a conversation is told of a hook that does not run, at its first turn alone', async (t) => {
  const world = await makeWorld(t);
  write(join(world.repo, 'scripts/commit-msg'), HOOK, 0o755);
  LAYOUTS['a hook that links to the main checkout'](world);
  const payload = world.payload({ script: 'true' });
  const session = { tasks: [payload.params.taskId] };
  world.daemon.rows[`/sessions/${payload.params.sessionId}`] = session;
  t.equal((await world.launch(payload)).stderr.match(/Add --mount/g).length, 1);
  session.tasks.unshift('earlier');
  t.match((await world.launch(payload)).stderr, 'Add --mount');
  const told = world.daemon.told();
  t.equal(told.length, 1);
  t.match(told[0], /ignores .*commit-msg, because it is a link.*Add --mount/);
});

t.test('an info/exclude that is a link', async (t) => {
  const world = await makeQuickWorld(t);
  rmSync(join(world.gitDir, 'info/exclude'));
  const shared = write(join(world.home, 'dotfiles/exclude'), '.env\n');
  symlinkSync(shared, join(world.gitDir, 'info/exclude'));
  const advice = adviceIn(await world.inGuest('touch .env'));
  t.same(advice, ['--mount', `${shared}:ro`]);
  t.equal((await world.inGuest('git status --short --ignored', {}, advice)).stdout, '!! .env');
});

t.test("no mount is advised for where a task's own link leads", async (t) => {
  const world = await makeQuickWorld(t);
  write(join(world.home, 'private/key'), '');
  world.git(world.repo, 'config', 'core.hooksPath', 'checks');
  symlinkSync(join(world.worktree, 'checks/key'), join(world.gitDir, 'hooks/pre-commit'));
  await world.inGuest(`ln -s ${world.home}/private checks`);
  const result = await world.inGuest('readlink checks');
  t.same([result.stdout, adviceIn(result)], [`${world.home}/private`, undefined]);
});

for (const scope of ['--local', '--global']) {
  t.test(`an lfs.storage elsewhere loses no file (${scope})`, async (t) => {
    const world = await makeQuickWorld(t);
    const storage = join(world.home, 'lfs');
    mkdirSync(storage);
    world.git(world.root, 'lfs', 'install', '--skip-repo');
    world.git(world.repo, 'config', scope, 'lfs.storage', storage);
    write(join(world.worktree, '.gitattributes'), '*.bin filter=lfs -text\n');
    const commit = (name, args) => world.inGuest(`echo ${name} > ${name}.bin; git add -A; git commit -qm x`, {}, args);

    const advice = adviceIn(await commit('before'));
    cpSync(join(world.gitDir, 'lfs/objects'), join(storage, 'objects'), { recursive: true });
    t.equal(adviceIn(await commit('after', advice)), undefined);
    for (const name of ['before', 'after']) {
      rmSync(join(world.worktree, `${name}.bin`));
      world.git(world.worktree, 'checkout', '-q', `${name}.bin`);
      t.equal(read(join(world.worktree, `${name}.bin`)), `${name}\n`);
    }
  });
}
