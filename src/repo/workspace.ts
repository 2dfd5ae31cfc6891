import { readFileSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import { Exit, Failure } from '../base/failure.ts';
import { ancestors, contains, isDirectory, linksAlong, realPath, tryLstat } from '../base/paths.ts';
import { quoteWord } from '../base/shell.ts';
import type { Workspace } from '../model/workspace.ts';

/** The folders whose repositories may be mounted, or `any` when a person named the directory. */
export type Roots = string[] | 'any';

/** Git itself follows no more than this many alternates in a chain. */
const DEEPEST_BORROWING = 6;

/** A task can write these files, so a link, a pipe or a huge file in their place is not opened. */
export function readPointer(path: string): string | undefined {
  const stats = tryLstat(path);
  return stats?.isFile() && stats.size <= 64 * 1024 ? readFileSync(path, 'utf8').replace(/[\r\n]+$/, '') : undefined;
}

/** Not normalised, since `link/..` is not the folder that holds the link. */
function spell(base: string, path: string): string {
  return isAbsolute(path) ? path : `${base}/${path}`;
}

function requireManaged(path: string, roots: Roots, consequence: string, alternative: string): void {
  if (roots === 'any' || roots.some((root) => contains(root, path))) return;
  const repository = basename(path) === '.git' ? dirname(path) : path;
  const what = `${repository} is not under Agor's data home, so ${consequence}.`;
  throw new Failure(Exit.refused, what, `${alternative}, or allow it with --managed-root ${quoteWord(repository)}.`);
}

function untrusted(what: string): Failure {
  return new Failure(Exit.refused, what, 'Look at what changed it, then run "git worktree repair" in the repository.');
}

/** A submodule's git directory lies in that of a repository above it, and names the submodule as its worktree. */
function isSubmodule(worktree: string, gitDir: string): boolean {
  const named = /^\s*worktree = (.+)$/m.exec(readPointer(join(gitDir, 'config')) ?? '')?.[1];
  const holders = ancestors(worktree).map((folder) => {
    const pointed = /^gitdir: (.+)$/.exec(readPointer(join(folder, '.git')) ?? '')?.[1];
    return join(realPath(pointed === undefined ? join(folder, '.git') : spell(folder, pointed)), 'modules');
  });
  return (
    named !== undefined &&
    realPath(spell(gitDir, named)) === worktree &&
    holders.some((folder) => contains(folder, gitDir))
  );
}

function followLinked(worktree: string, roots: Roots) {
  const pointer = join(worktree, '.git');
  const named = /^gitdir: (.+)$/.exec(readPointer(pointer) ?? '')?.[1];
  if (named === undefined || !isDirectory(spell(worktree, named))) {
    const fix = 'Run "git worktree repair" in the repository, or recreate the branch.';
    throw new Failure(Exit.input, `${pointer} does not name a git directory that exists.`, fix);
  }
  const record = realPath(spell(worktree, named));
  if (roots === 'any' && isSubmodule(worktree, record)) return { gitDir: record, spellings: [spell(worktree, named)] };
  const gitDir = dirname(dirname(record));
  const common = readPointer(join(record, 'commondir'));
  const back = readPointer(join(record, 'gitdir'));
  if (basename(dirname(record)) !== 'worktrees' || !common || realPath(spell(record, common)) !== gitDir) {
    throw untrusted(`${pointer} names ${record}, which is not the record of a linked worktree.`);
  }
  if (!back || realPath(spell(record, back)) !== pointer) {
    throw untrusted(`${pointer} names ${record}, which does not point back at this worktree.`);
  }
  requireManaged(gitDir, roots, 'its git directory stays unmounted', 'Use a clone-mode branch');
  return { gitDir, record, spellings: [spell(worktree, named), spell(record, back), spell(record, common)] };
}

/** The object stores that `objects` borrows from, as they are spelled. */
function alternates(objects: string, depth = 0): string[] {
  const lines = depth < DEEPEST_BORROWING ? (readPointer(join(objects, 'info', 'alternates')) ?? '').split('\n') : [];
  return lines
    .filter((line) => line !== '' && !line.startsWith('#'))
    .slice(0, 16)
    .map((line) => spell(objects, line))
    .filter(isDirectory)
    .flatMap((store) => [store, ...alternates(realPath(store), depth + 1)]);
}

function checkBorrowed(store: string, roots: Roots): string {
  if (basename(store) !== 'objects' || !tryLstat(join(dirname(store), 'HEAD'))) {
    const fix = 'Remove that line from objects/info/alternates.';
    throw new Failure(Exit.refused, `the repository borrows from ${store}, which is not a git object store.`, fix);
  }
  const alternative = 'Run "git repack -a -d" in the clone and delete its objects/info/alternates';
  requireManaged(dirname(store), roots, 'the objects that this clone borrows stay unmounted', alternative);
  return store;
}

function locateGit(worktree: string, roots: Roots): { gitDir: string; record?: string; spellings: string[] } {
  const dotGit = join(worktree, '.git');
  const stats = tryLstat(dotGit);
  if (!stats) {
    const fix = 'Name the top folder of a git worktree or clone. If the branch was archived, restore it in Agor.';
    throw new Failure(Exit.input, `${worktree} has no .git.`, fix);
  }
  if (stats.isFile()) return followLinked(worktree, roots);
  if (!stats.isDirectory() || tryLstat(join(dotGit, 'commondir'))) {
    const fix = 'Look at what changed it, then put the git directory itself there. For git-annex, use a clone.';
    throw new Failure(Exit.refused, `${dotGit} leads to another place, by a link or by a commondir file.`, fix);
  }
  return { gitDir: dotGit, spellings: [] };
}

/** A directory with no regard to git. */
export function plainWorkspace(directory: string): Workspace {
  if (!isDirectory(directory)) {
    const fix = 'Check the path. If the branch was archived, restore it in Agor.';
    throw new Failure(Exit.input, `the working directory ${directory} does not exist or is not a folder.`, fix);
  }
  return { worktree: realPath(directory), borrowed: [], links: linksAlong(directory) };
}

/** Finds what git needs in order to work in `directory`, trusting nothing that a task could have written. */
export function findWorkspace(directory: string, roots: Roots): Workspace {
  const { worktree } = plainWorkspace(directory);
  const { gitDir, record, spellings } = locateGit(worktree, roots);
  const stores = alternates(join(gitDir, 'objects'));
  const outside = [...new Set(stores.map(realPath))].filter(
    (store) => !contains(gitDir, store) && !contains(worktree, store),
  );
  const borrowed = outside.map((store) => checkBorrowed(store, roots));
  return { worktree, gitDir, record, borrowed, links: [directory, ...spellings, ...stores].flatMap(linksAlong) };
}

/** Where Agor keeps repositories. Its migration guide suggests making `repos` and `worktrees` links. */
export function managedRoots(dataHome: string, extra: string[]): string[] {
  return [dataHome, resolve(dataHome, 'repos'), resolve(dataHome, 'worktrees'), ...extra].map(realPath);
}

/** The top of the repository that a folder is in, or else that folder. A home that is kept in git does not count. */
export function topOf(folder: string, { home }: { home: string }): string {
  const hasGit = (each: string) => tryLstat(join(each, '.git')) !== undefined;
  const top = hasGit(folder) || !isDirectory(folder) ? undefined : ancestors(realPath(folder)).find(hasGit);
  if (top === undefined || contains(top, realPath(home))) return folder;
  // Anybody can leave a .git in /tmp.
  return tryLstat(join(top, '.git'))?.uid === tryLstat(realPath(folder))?.uid ? top : folder;
}
