import { opendirSync, type Stats } from 'node:fs';
import { digest } from '../base/ids.ts';
import { tryLstat } from '../base/paths.ts';
import { raw, toBytes } from './guard/bytes.ts';

/* In a small folder, looking at every file takes less time than starting one program. */

const MOST_ENTRIES = 300;
/** On the coarsest file systems, a second change within this time may leave a file's times as they were. */
const TICK_MS = 2000;

/** All that lies in a folder, by byte strings. Undefined if that is much, or if a part cannot be read. */
export function glance(top: string, skip?: string): [path: string, stats: Stats][] | undefined {
  const entries: [string, Stats][] = [];
  const folders = [toBytes(top)];
  const skipped = skip && toBytes(skip);
  try {
    for (const folder of folders) {
      const listing = opendirSync(raw(folder), { encoding: 'latin1' });
      try {
        for (let entry = listing.readSync(); entry; entry = listing.readSync()) {
          const path = `${folder}/${entry.name}`;
          const stats = tryLstat(raw(path));
          if (!stats || entries.length === MOST_ENTRIES) return undefined;
          entries.push([path, stats]);
          if (stats.isDirectory() && path !== skipped) folders.push(path);
        }
      } finally {
        listing.closeSync();
      }
    }
  } catch {
    return undefined;
  }
  return entries;
}

/** Stays the same only while nothing in the folder changes. Undefined if a glance cannot tell. */
export function fingerprintOf(folder: string): string | undefined {
  const settled = Date.now() - TICK_MS;
  const entries = glance(folder);
  if (!entries || entries.some(([, { ctimeMs }]) => ctimeMs > settled)) return undefined;
  return digest(
    ...entries.map(([path, { ino, size, mtimeMs, ctimeMs }]) => [ino, size, mtimeMs, ctimeMs, path].join()),
  );
}
