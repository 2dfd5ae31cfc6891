import { rmSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { makeQuickWorld, write } from '../support/world.js';

const setGlobal = (world, ...setting) => world.git(world.root, 'config', '--global', ...setting);
const tracked = (world) => world.git(world.worktree, 'ls-tree', '-r', '--name-only', 'HEAD').split('\n');

for (const backend of ['local', 'msb']) {
  t.test(`${backend}: the user's ignores, attributes and defaults hold, below the repository's own`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    write(join(world.home, '.config/git/ignore'), '.env\n*.log\n');
    setGlobal(world, 'core.attributesFile', '~/attributes');
    write(join(world.home, 'attributes'), '*.txt text\n');
    write(join(world.worktree, '.gitignore'), '!kept.log\n');
    for (const [key, value] of Object.entries({ 'pull.rebase': 'true', 'push.default': 'current' }))
      setGlobal(world, key, value);
    world.git(world.repo, 'config', 'push.default', 'upstream');
    const { stdout } =
      await world.inGuest(`touch .env a.log kept.log; printf 'a\\r\\n' > dos.txt; git add -A; git commit -qm x
      git config pull.rebase; git config push.default
      cd /tmp; git init -q own; cd own; git config user.email own@example.test; git commit -q --allow-empty -m x; git log --format='%an %ae'`);
    t.same(stdout.split('\n'), ['true', 'upstream', 'Test Operator own@example.test']);
    t.same(tracked(world), ['.gitignore', 'README.md', 'dos.txt', 'kept.log']);
    t.equal(world.git(world.worktree, 'cat-file', '-s', 'HEAD:dos.txt'), '2');
  });

  t.test(`${backend}: LFS commits pointers, checks out content and pushes it`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    world.git(world.root, 'lfs', 'install', '--skip-repo');
    write(join(world.worktree, '.gitattributes'), '*.bin filter=lfs diff=lfs merge=lfs -text\n');
    const { stdout, stderr } = await world.inGuest(`set -e; echo large > a.bin; git add -A; git commit -qm x
      rm a.bin; git checkout -q a.bin; cat a.bin
      git init -q --bare /tmp/far.git; git push -q file:///tmp/far.git feature >&2; cat /tmp/far.git/lfs/objects/*/*/*`);
    t.equal(stdout, 'large\nlarge', stderr);
    t.match(world.git(world.worktree, 'show', 'HEAD:a.bin'), /^version https:\/\/git-lfs/);
    rmSync(join(world.worktree, 'a.bin'));
    t.match(await world.upkeep('git checkout -q a.bin && cat a.bin'), { exitCode: 0, stdout: 'large' });
  });

  t.test(`${backend}: LFS pushes what an earlier turn committed`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    world.git(world.root, 'lfs', 'install', '--skip-repo');
    write(join(world.worktree, '.gitattributes'), '*.bin filter=lfs -text\n');
    await world.inGuest('for n in 1 2; do echo $n > a.bin; git add -A; git commit -qm $n; done');
    const { stdout, stderr } = await world.inGuest(`git init -q --bare /tmp/far.git
      git push -q file:///tmp/far.git feature >&2; sort /tmp/far.git/lfs/objects/*/*/*`);
    t.equal(stdout, '1\n2', stderr);
  });
}

t.test('credentials, helpers and commands of the host stay out', async (t) => {
  const world = await makeQuickWorld(t);
  const hostOnly = {
    'credential.helper': 'host-only',
    'http.extraHeader': 'Authorization: host-only',
    'url.https://me:host-only@git.example.test/.insteadOf': 'https://git.example.test/',
    'core.sshCommand': 'host-only',
    'core.editor': 'host-only',
    'alias.up': '!host-only',
    'github.token': 'host-only',
  };
  const preferences = { 'alias.st': 'status', 'status.showuntrackedfiles': 'all' };
  for (const [key, value] of Object.entries({ ...hostOnly, ...preferences })) setGlobal(world, key, value);
  const { stdout } = await world.inGuest('git config --list; env');
  for (const [key, value] of Object.entries(preferences)) t.match(stdout, `${key}=${value}`);
  t.notMatch(stdout, 'host-only');
});

t.test('a filter that the guest lacks fails the commit, and is named', async (t) => {
  const world = await makeQuickWorld(t);
  setGlobal(world, 'filter.strip.clean', write(join(world.home, 'strip-secrets'), '#!/bin/sh\necho\n', 0o755));
  write(join(world.worktree, '.gitattributes'), '*.ipynb filter=strip\n');
  const { exitCode, stderr } = await world.inGuest('echo secret > a.ipynb; git add -A && git commit -qm x');
  t.not(exitCode, 0);
  t.match(stderr, /strip-secrets'?: No such file/);
  t.same(tracked(world), ['README.md']);
});
