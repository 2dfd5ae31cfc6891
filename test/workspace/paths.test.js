import { mkdirSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import t from 'tap';
import { usualOrFull } from '../support/breadth.js';
import { makeQuickWorld, PROJECT, read, write } from '../support/world.js';

const COMMIT = 'git status --short && git commit -q --allow-empty -m "from the guest" && git fsck --no-dangling && pwd';

/** One layout for each thing that acq is told differently: a path's spelling, a further mount, and a link. */
const ALSO_ON_ACQ = usualOrFull(/a space|borrows|moved and linked/, /./);

for (const backend of ['local', 'msb']) {
  /** Lays out a workspace, and checks that the agent can commit in it. */
  const works = (name, arrange) => {
    if (backend !== 'local' && !ALSO_ON_ACQ.test(name)) return;
    t.test(`${backend}: ${name}`, async (t) => {
      const world = await makeQuickWorld(t, { backend });
      const cwd = arrange(world, (path) => join(world.dataHome, path));
      const { exitCode, stdout, stderr } = await world.inGuest(COMMIT, { cwd });
      t.same({ exitCode, stdout }, { exitCode: 0, stdout: cwd }, stderr);
      t.equal(world.git(cwd, 'log', '-1', '--format=%s'), 'from the guest');
      t.notMatch(stderr, 'git guard');
    });
  };

  works('a path with a space', (world, at) => world.addWorktree('a', at('worktrees/my repo/wt')));
  works('a hidden folder', (world, at) => world.addWorktree('a', at('worktrees/.wt')));
  works('a path that looks like a glob', (world, at) => world.addWorktree('a', at('worktrees/w[1]*')));
  works('a name that is not ASCII', (world, at) => world.addWorktree('a', at('worktrees/größe')));
  works('a relative pointer', (world) => {
    write(
      join(world.worktree, '.git'),
      `gitdir: ${relative(world.worktree, join(world.gitDir, 'worktrees', 'feature'))}\n`,
    );
    return world.worktree;
  });
  works('a clone', (world, at) => {
    world.git(world.root, 'clone', '-q', world.repo, at('worktrees/clone'));
    return at('worktrees/clone');
  });
  works('a clone that borrows objects', (world, at) => {
    world.git(world.root, 'clone', '-q', '--shared', world.repo, at('worktrees/clone'));
    return at('worktrees/clone');
  });
  works('a worktree of a bare repository', (world, at) => {
    world.git(world.root, 'clone', '-q', '--bare', world.repo, at('repos/bare.git'));
    return world.addWorktree('a', at('worktrees/of-bare'), at('repos/bare.git'));
  });
  works('a data home that was moved and linked', (world) => {
    renameSync(world.dataHome, join(world.root, 'disk'));
    symlinkSync(join(world.root, 'disk'), world.dataHome);
    return world.worktree;
  });
  works('repos and worktrees that are links', (world, at) => {
    for (const name of ['repos', 'worktrees']) {
      renameSync(at(name), join(world.root, name));
      symlinkSync(join(world.root, name), at(name));
    }
    return world.worktree;
  });
  works("a data home named by Agor's paths.data_home", (world, at) => {
    write(at('config.yaml'), 'paths:\n  data_home: ~/data\n');
    return world.addWorktree(
      'a',
      join(world.home, 'data/worktrees/a'),
      world.makeRepo(join(world.home, 'data/repos/app')),
    );
  });
  works('a repository without a hooks folder', (world) => {
    rmSync(join(world.gitDir, 'hooks'), { recursive: true });
    return world.worktree;
  });

  t.test(`${backend}: a submodule can be committed to, and so can its parent`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    world.git(
      world.worktree,
      '-c',
      'protocol.file.allow=always',
      'submodule',
      'add',
      '-q',
      world.makeRepo(join(world.root, 'lib')),
      'lib',
    );
    const result = await world.inGuest(
      'git -C lib commit -q --allow-empty -m inner && git status --short && git commit -qam outer',
    );
    t.equal(result.exitCode, 0);
    t.same(
      ['.', 'lib'].map((folder) => world.git(join(world.worktree, folder), 'log', '-1', '--format=%s')),
      ['outer', 'inner'],
    );
    t.equal(world.git(world.worktree, 'status', '--short'), '');
  });

  t.test(`${backend}: read access mounts everything read-only`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    const script =
      'git log --format=%s; touch new 2>/dev/null && echo wrote; git branch x 2>/dev/null && echo branched; touch $XDG_DATA_HOME/state';
    t.match(await world.inGuest(script, { principalBranchAccess: 'read' }), { exitCode: 0, stdout: /^first$/ });
    t.match(await world.tryGuest(script, { principalBranchAccess: 'none' }), { exitCode: 5, stderr: /no access/ });
  });

  t.test(`${backend}: a colon in the path works, or is refused with the cause`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    const result = await world.tryGuest(COMMIT, {
      cwd: world.addWorktree('a', join(world.dataHome, 'worktrees/a:b/wt')),
    });
    t.match(result, backend === 'local' ? { exitCode: 0 } : { exitCode: 4, stderr: /its path contains ":"/ });
  });

  t.test(`${backend}: --mount is read-only when it says so, even above the worktree`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    const [above, shared] = [dirname(world.worktree), dirname(write(join(world.root, 'shared/file'), ''))];
    const script = `for folder in ${above} . ${shared}; do touch $folder/new 2>/dev/null && echo yes || echo no; done`;
    t.equal((await world.inGuest(script, {}, ['--mount', `${above}:ro`, '--mount', shared])).stdout, 'no\nyes\nyes');
  });
}

t.test('a repository outside the data home needs --managed-root', async (t) => {
  const world = await makeQuickWorld(t);
  const outside = world.makeRepo(`${world.dataHome}-not/app`);
  const linked = world.addWorktree('a', join(world.dataHome, 'worktrees/a'), outside);
  const borrowing = join(world.dataHome, 'worktrees/b');
  world.git(world.root, 'clone', '-q', '--shared', outside, borrowing);
  for (const cwd of [linked, borrowing]) {
    t.match(await world.tryGuest(COMMIT, { cwd }), { exitCode: 5, stderr: `allow it with --managed-root ${outside}.` });
    t.equal((await world.inGuest(COMMIT, { cwd }, ['--managed-root', outside])).exitCode, 0);
  }
});

t.test('a pointer that a task could have forged mounts nothing', async (t) => {
  const world = await makeQuickWorld(t);
  const secret = world.makeRepo(join(world.dataHome, 'repos/secret'));
  world.addWorktree('theirs', join(world.dataHome, 'worktrees/theirs'), secret);
  const pointer = join(world.worktree, '.git');
  const original = read(pointer);
  const refused = async (message) =>
    t.match(await world.tryGuest('echo ran'), { exitCode: 5, stdout: /^$/, stderr: message });

  write(pointer, `gitdir: ${secret}/.git/worktrees/theirs\n`);
  await refused(/does not point back/);
  write(pointer, `gitdir: ${secret}/.git\n`);
  await refused(/not the record of a linked worktree/);
  rmSync(pointer);
  symlinkSync(join(secret, '.git'), pointer);
  await refused(/leads to another place/);
  rmSync(pointer);
  write(pointer, original);
  write(join(world.gitDir, 'objects/info/alternates'), `${world.dataHome}\n`);
  await refused(/not a git object store/);
  write(join(world.gitDir, 'worktrees/feature/commondir'), `${secret}/.git\n`);
  await refused(/not the record of a linked worktree/);
});

t.test('a mount that would expose the host is refused', async (t) => {
  const world = await makeQuickWorld(t, { backend: 'msb' });
  mkdirSync(world.stateDir, { recursive: true });
  symlinkSync(world.home, join(world.root, 'shortcut'));
  const keyFile = write(join(world.root, 'keys/usai'), 'another-key');
  for (const [args, exposed] of [
    [['--mount', '/:ro'], 'your home folder'],
    [['--mount', `${world.root}/shortcut:ro`], 'your home folder'],
    [['--mount', `${world.dataHome}:ro`], "Agor's data home"],
    [['--mount', `${world.home}/.local:ro`], 'the state directory'],
    [['--mount', `${dirname(keyFile)}:ro`, '--usai-key-file', keyFile], 'the USAi key file'],
    [['--mount', PROJECT], 'the launcher'],
    [['--mount', dirname(world.executor)], 'the executor'],
    [['--mount', dirname(world.acq.bin)], 'acq'],
    [['--mount', `${world.home}/.config`], 'the settings file'],
  ]) {
    t.match(await world.tryGuest('true', {}, args), { exitCode: 5, stderr: `would expose ${exposed} (` }, exposed);
  }
  world.git(world.home, 'init', '-q');
  t.match(await world.tryGuest('true', { cwd: world.home }), { exitCode: 5, stderr: 'your home folder' });
  t.same(world.acq.calls(), []);
});
