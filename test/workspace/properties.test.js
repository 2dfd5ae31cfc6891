import { symlinkSync } from 'node:fs';
import { join, relative } from 'node:path';
import fc from 'fast-check';
import t from 'tap';
import { awkwardText, holds } from '../support/seeded.js';
import { importSource } from '../support/source.js';
import { makeWorld, write } from '../support/world.js';

const { Failure } = await importSource('base/failure.ts');
const { orderMounts } = await importSource('model/mounts.ts');
const { workspaceMounts } = await importSource('repo/mounts.ts');
const { findWorkspace } = await importSource('repo/workspace.ts');

const world = await makeWorld(t);
const { dataHome, gitDir } = world;
const isUnder = (outer, path) => `${path}/`.startsWith(`${outer}/`);
const mountsOf = (cwd) => workspaceMounts(world.stateDir, findWorkspace(cwd, [dataHome]), false).mounts;
let count = 0;

const folderName = awkwardText.map(
  (text) =>
    `x${text
      .replace(/[/\n\r]/g, '')
      .slice(0, 20)
      .toWellFormed()}x`,
);
await holds(
  t,
  'a worktree mounts itself and its repository, however it is named or pointed at',
  fc.property(folderName, fc.boolean(), fc.boolean(), (name, isRelative, isLinked) => {
    const id = `w${++count}`;
    const worktree = world.addWorktree(id, join(dataHome, 'worktrees', name, id));
    const record = join(gitDir, 'worktrees', id);
    if (isRelative) write(join(worktree, '.git'), `gitdir: ${relative(worktree, record)}\n`);
    if (isLinked) symlinkSync(worktree, join(world.root, id));
    const writable = mountsOf(isLinked ? join(world.root, id) : worktree).filter(({ readOnly }) => !readOnly);
    const [files, git] = writable;
    return (
      writable.length === 2 && files.path === worktree && git.path === gitDir && isUnder(world.stateDir, git.source)
    );
  }),
  40,
);

const secret = world.makeRepo(join(dataHome, 'repos', 'secret'));
world.addWorktree('theirs', join(dataHome, 'worktrees', 'theirs'), secret);
const record = join(gitDir, 'worktrees', 'feature');
const start = fc.constantFrom(
  world.worktree,
  record,
  gitDir,
  `${secret}/.git`,
  `${secret}/.git/worktrees/theirs`,
  dataHome,
  '..',
  '../..',
);
const path = fc
  .tuple(start, fc.array(fc.constantFrom('..', '.', '.git', 'worktrees', 'feature', 'theirs'), { maxLength: 3 }))
  .map((parts) => parts.flat().join('/'));
const orHonest = (honest) => fc.oneof(fc.constant(honest), path);
let accepted = 0;
await holds(
  t,
  'no pointers that a task can write mount another repository',
  fc.property(orHonest(record), orHonest('../..'), orHonest(`${world.worktree}/.git`), (pointer, common, back) => {
    write(join(world.worktree, '.git'), `gitdir: ${pointer}\n`);
    write(join(record, 'commondir'), common);
    write(join(record, 'gitdir'), back);
    try {
      const mounts = mountsOf(world.worktree);
      accepted++;
      return mounts.every(({ path, source = path }) =>
        [world.worktree, gitDir, world.stateDir].some((top) => isUnder(top, source)),
      );
    } catch (error) {
      return error instanceof Failure;
    }
  }),
  1000,
);
t.ok(accepted > 20 && accepted < 980, 'those pointers were both accepted and refused');

const mount = fc.record({
  path: fc.array(fc.constantFrom('/a', '/ab', '/b'), { minLength: 1, maxLength: 3 }).map((parts) => parts.join('')),
  readOnly: fc.boolean(),
});
await holds(
  t,
  'each path is mounted once, after all that hold it',
  fc.property(fc.array(mount), (mounts) => {
    const paths = orderMounts(mounts).map(({ path }) => path);
    return (
      paths.length === new Set(mounts.map(({ path }) => path)).size &&
      paths.every((path, index) => !paths.slice(index + 1).some((later) => isUnder(later, path)))
    );
  }),
);
