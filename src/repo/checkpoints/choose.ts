import { accessSync, constants, type Stats } from 'node:fs';
import ignore from 'ignore';
import { MIB } from '../../base/files.ts';
import { tryLstat } from '../../base/paths.ts';
import { toText } from '../guard/bytes.ts';
import type { Place, Skipped } from './records.ts';
import { fileAt, foldersOf } from './store.ts';

/* What goes into a checkpoint, and what is left out. */

const LARGEST_FILE = 50 * MIB;
const LARGEST_IGNORED = MIB;
const BLOCK = 4096;

/** A path that differs from the store's index. */
export interface Found {
  path: string;
  state: 'changed' | 'new' | 'ignored';
}

export interface Room {
  files: number;
  bytes: number;
}

export interface Choice {
  kept: (Found & { size: number })[];
  skipped: Skipped[];
}

export function hiddenIn({ hide }: Place): (path: string) => boolean {
  if (hide.length === 0) return () => false;
  const matcher = ignore({ ignorecase: false, allowRelativePaths: true }).add(hide);
  return (path) => matcher.ignores(toText(path));
}

/** Returns the way to find what keeps a path out: its own entry, or a folder's. */
export function skippedIn(skipped: Skipped[]): (path: string) => Skipped | undefined {
  const byPath = new Map(skipped.map((entry) => [entry.path, entry]));
  return (path) => byPath.get([...foldersOf(path), path].find((each) => byPath.has(each)) ?? '');
}

export function stampOf(stats: Stats | undefined): string | undefined {
  return stats && `${stats.size} ${stats.mtimeMs}`;
}

function isReadable(file: Buffer): boolean {
  try {
    accessSync(file, constants.R_OK);
    return true;
  } catch {
    return false;
  }
}

/** Paths in groups that are kept or left out whole: each lies in its outermost folder that is not `known`. */
function grouped(found: Found[], known: Set<string>): [string, Found[]][] {
  const groups = new Map<string, Found[]>();
  for (const each of found) {
    const name = foldersOf(each.path).find((folder) => !known.has(folder)) ?? each.path;
    const group = groups.get(name) ?? [];
    group.push(each);
    groups.set(name, group);
  }
  return [...groups];
}

function weigh(place: Place, found: Found[]): Choice {
  const choice: Choice = { kept: [], skipped: [] };
  const isHidden = hiddenIn(place);
  for (const { path, state } of found) {
    const file = fileAt(place, path);
    const stats = tryLstat(file);
    const skip = (why: Skipped['why']) => choice.skipped.push({ path, why, stamp: stampOf(stats) });
    if (!stats?.isFile() && !stats?.isSymbolicLink()) continue;
    if (isHidden(path)) skip('hidden');
    else if (state === 'ignored' && stats.size > LARGEST_IGNORED) skip('ignored');
    else if (stats.size > LARGEST_FILE) skip('large');
    else if (stats.isFile() && !isReadable(file)) skip('unreadable');
    else choice.kept.push({ path, state, size: stats.size });
  }
  return choice;
}

function bytesOf({ kept }: Choice): number {
  return kept.reduce((sum, { size }) => sum + Math.max(size, BLOCK), 0);
}

/** If not all fits, the smallest groups are kept. `knownFolders` lists those that the store's index has files in. */
export async function choose(
  place: Place,
  found: Found[],
  room: Room,
  knownFolders: () => Promise<Set<string>>,
): Promise<Choice> {
  const newIn = (some: Found[]) => some.filter(({ state }) => state !== 'changed').length;
  const all = newIn(found) <= room.files ? weigh(place, found) : undefined;
  if (all && bytesOf(all) <= room.bytes) return all;

  const left = { ...room };
  const chosen: Choice[] = [];
  const groups = grouped(found, await knownFolders()).sort(([, a], [, b]) => newIn(a) - newIn(b));
  const weighed = groups.map(([path, group]) => {
    const fits = newIn(group) <= left.files;
    if (fits) left.files -= newIn(group);
    const choice = fits ? weigh(place, group) : undefined;
    return { path, choice, bytes: choice ? bytesOf(choice) : 0 };
  });
  for (const { path, choice, bytes } of weighed.sort((a, b) => a.bytes - b.bytes)) {
    if (choice && bytes <= left.bytes) {
      left.bytes -= bytes;
      chosen.push(choice);
    } else {
      const stamp = path.endsWith('/') ? undefined : stampOf(tryLstat(fileAt(place, path)));
      chosen.push({ kept: [], skipped: [{ path, why: 'many', stamp }] });
    }
  }
  return { kept: chosen.flatMap(({ kept }) => kept), skipped: chosen.flatMap(({ skipped }) => skipped) };
}
