import { accessSync, constants, existsSync, lstatSync, realpathSync, type Stats, statSync } from 'node:fs';
import { basename, delimiter, dirname, isAbsolute, join, resolve } from 'node:path';

export interface Link {
  path: string;
  target: string;
}

/** True if `inner` is `outer` or lies below it. Whole segments are compared, so /srv/app does not hold /srv/app2. */
export function contains(outer: string, inner: string): boolean {
  return inner === outer || inner.startsWith(outer.endsWith('/') ? outer : `${outer}/`);
}

/** Resolves the links in as much of a path as exists. */
export function realPath(path: string): string {
  // Asked first, because a thrown error costs ten times as much, and many paths of a plan do not exist yet.
  if (existsSync(path)) {
    try {
      return realpathSync.native(path);
    } catch {
      // It went in between.
    }
  }
  const parent = dirname(path);
  return parent === path ? path : join(realPath(parent), basename(path));
}

/** `lstat`, with undefined for anything that cannot be looked at. */
export function tryLstat(path: string | Buffer): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

/** The working directory, which may have been removed since this process started. */
export function ownFolder(): string {
  try {
    return process.cwd();
  } catch {
    return '/';
  }
}

export function isDirectory(path: string): boolean {
  return tryLstat(realPath(path))?.isDirectory() ?? false;
}

/** The symbolic links that `path` passes through: what a guest needs for this spelling to work there too. */
export function linksAlong(path: string): Link[] {
  const links: Link[] = [];
  let current = '/';
  for (const segment of path.split('/')) {
    const next = join(current, segment);
    current = tryLstat(next)?.isSymbolicLink() ? realPath(next) : next;
    if (current !== next) links.push({ path: next, target: current });
  }
  return links;
}

export function ancestors(path: string): string[] {
  const parent = dirname(path);
  return parent === path ? [] : [parent, ...ancestors(parent)];
}

export function expandPath(path: string, home: string, base: string): string {
  return resolve(base, path === '~' || path.startsWith('~/') ? home + path.slice(1) : path);
}

function isProgram(path: string): boolean {
  try {
    return statSync(path, { throwIfNoEntry: false })?.isFile() === true && canUse(path, constants.X_OK);
  } catch {
    return false;
  }
}

/** Every program of this name on PATH. Relative PATH entries are passed over: they could lead into a worktree. */
export function whichAll(name: string, searchPath = process.env.PATH ?? ''): string[] {
  const folders = searchPath.split(delimiter).filter(isAbsolute);
  return (name.includes('/') ? [resolve(name)] : folders.map((folder) => join(folder, name))).filter(isProgram);
}

export function which(name: string): string | undefined {
  return whichAll(name)[0];
}

export function canUse(path: string, mode: number): boolean {
  try {
    accessSync(path, mode);
    return true;
  } catch {
    return false;
  }
}
