import { type Dirent, readdirSync } from 'node:fs';
import { join, relative } from 'node:path';
import ignore from 'ignore';
import { Exit, errorCode, Failure } from '../base/failure.ts';
import { ancestors, contains, isDirectory, realPath, tryLstat } from '../base/paths.ts';

/** The guest can make up folders without end. */
const DEEPEST = 200;

function entriesIn(folder: string): Dirent[] {
  try {
    return readdirSync(`${folder}/.`, { withFileTypes: true });
  } catch (error) {
    // The guest could open a folder of ours again, and so get at what was not found in it.
    const owner = tryLstat(folder)?.uid;
    if (owner !== undefined && owner !== process.getuid?.()) return [];
    const what = `--hide cannot look into ${JSON.stringify(folder)} (${errorCode(error)}).`;
    throw new Failure(Exit.refused, what, 'Make it readable with "chmod u+rx", or give it a plain name.');
  }
}

function matcherOf(globs: string[]) {
  return ignore({ ignorecase: false, allowRelativePaths: true }).add(globs);
}

/** False for a path that is hidden only as the target of a link. */
export function isNamedBy(globs: string[], worktree: string, path: string): boolean {
  return matcherOf(globs).ignores(relative(worktree, path) + (isDirectory(path) ? '/' : ''));
}

/**
 * The files and folders of a worktree that these patterns name, at real paths. For a link that is its target, if the
 * guest could reach that. `opensUp` picks the folders whose files are listed one by one.
 */
export function findHidden(
  worktree: string,
  globs: string[],
  opensUp: (folder: string) => boolean = () => false,
): string[] {
  const matcher = matcherOf(globs);
  const below = (folder: string, isHidden: boolean, depth: number): string[] =>
    entriesIn(folder).flatMap((entry) => {
      const path = join(folder, entry.name);
      if (entry.name === '.git' || depth > DEEPEST) return [];
      const real = entry.isSymbolicLink() ? realPath(path) : path;
      const isFolder = entry.isSymbolicLink() ? isDirectory(real) : entry.isDirectory();
      if (!isHidden && !matcher.ignores(relative(worktree, path) + (isFolder ? '/' : ''))) {
        return entry.isDirectory() ? below(path, false, depth + 1) : [];
      }
      if (real === worktree || !contains(worktree, real) || /\/\.git(\/|$)/.test(real.slice(worktree.length)))
        return [];
      if (!isFolder) return tryLstat(real)?.isFile() ? real : [];
      return opensUp(real) && !contains(real, folder) ? below(real, true, depth + 1) : real;
    });
  const found = [...new Set(below(worktree, false, 0))];
  return found.filter((path) => !ancestors(path).some((folder) => found.includes(folder)));
}
