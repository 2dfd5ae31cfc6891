import { join, relative } from 'node:path';
import { toBytes } from '../guard/bytes.ts';
import { asLines, linesOf, OBJECT_ID } from './repo.ts';
import { entriesBelow, isLocked, lockFile, readString, removeFile, writeFile } from './untrusted.ts';

/* The guest's refs, read and written as files. They are in the files format, whichever the host has. */

/** By name: an object's id, `ref: NAME`, or whatever else the guest put there. */
export type Refs = Map<string, string>;

/** The stash and each worktree's own refs are carried in other ways, and ours are never shown. */
export const NOT_SHARED = /^refs\/(stash$|(bisect|worktree|rewritten|agor-sandbox)\/)/;

/** By the rules of git check-ref-format. */
export function isRefName(name: string): boolean {
  return name.startsWith('refs/') && !/[\p{Cc} ~^:?*[\\]|\.\.|@\{|\/[/.]|\.lock(\/|$)|[/.]$/u.test(name);
}

/** The branch that a HEAD names. */
export function branchOf(head: string | undefined): string | undefined {
  const name = /^ref: (refs\/heads\/.+)$/.exec(head ?? '')?.[1];
  return name !== undefined && isRefName(name) ? name : undefined;
}

function readPacked(gitDir: string): Refs {
  const rows = linesOf(readString(join(gitDir, 'packed-refs'))).map((line) => line.split(' '));
  return new Map(rows.flatMap(([id = '', name = '']) => (OBJECT_ID.test(id) && isRefName(name) ? [[name, id]] : [])));
}

export function writePacked(gitDir: string, refs: Refs): void {
  const rows = [...refs].map(([name, id]) => ({ order: toBytes(name), line: `${id} ${name}` }));
  rows.sort((a, b) => (a.order < b.order ? -1 : 1));
  writeFile(join(gitDir, 'packed-refs'), asLines(['# pack-refs with: sorted ', ...rows.map(({ line }) => line)]));
}

/** Loose ones come first, since git may be packing them. */
export function readRefs(gitDir: string): Refs {
  const loose = entriesBelow(join(gitDir, 'refs')).flatMap(({ path, entry }): [string, string][] => {
    const name = relative(gitDir, path);
    const value = entry.isDirectory() || !isRefName(name) ? undefined : readString(path);
    return value === undefined ? [] : [[name, value.trim().slice(0, 1024)]];
  });
  return new Map([...readPacked(gitDir), ...loose].filter(([name]) => !NOT_SHARED.test(name)));
}

export interface RefUpdate {
  name: string;
  from?: string;
  to?: string;
}

/** Under git's own locks. Returns the updates that were made: not those of a ref that is locked or has moved. */
export function updateRefFiles(gitDir: string, wanted: RefUpdate[]): RefUpdate[] {
  const updates = wanted.filter(({ name }) => !isLocked(join(gitDir, name)));
  const releasePacked = updates.length > 0 && lockFile(join(gitDir, 'packed-refs'));
  if (!releasePacked) return [];
  const releases = [releasePacked];
  try {
    const packed = readPacked(gitDir);
    const loose = new Set(entriesBelow(join(gitDir, 'refs')).map(({ path }) => relative(gitDir, path)));
    const made = updates.filter(({ name, from }) => {
      // A ref that neither side had in a file cannot be in the middle of a change that began from another value.
      if (from === undefined && !loose.has(name)) return !packed.has(name);
      const release = lockFile(join(gitDir, name));
      if (release) releases.push(release);
      return release && from === (readString(join(gitDir, name))?.trim().slice(0, 1024) ?? packed.get(name));
    });
    for (const { name, to = '' } of made) {
      if (OBJECT_ID.test(to)) packed.set(name, to);
      else packed.delete(name);
    }
    writePacked(gitDir, packed);
    for (const { name, from, to } of made) {
      if (to?.startsWith('ref: ')) writeFile(join(gitDir, name), `${to}\n`);
      else if (from !== undefined) removeFile(join(gitDir, name));
    }
    return made;
  } finally {
    for (const release of releases) release();
  }
}
