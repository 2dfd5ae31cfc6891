import { tryLstat } from '../../base/paths.ts';
import { skippedIn, stampOf } from './choose.ts';
import { RAW_CHANGE } from './git-state.ts';
import type { Checkpoint, Place, Skipped } from './records.ts';
import { fileAt, inStore, type Store } from './store.ts';

export interface Version {
  mode: string;
  id: string;
}

/** A side that has no such file is undefined. */
export interface Change {
  path: string;
  from?: Version;
  to?: Version;
}

function versionOf(mode = '', id = ''): Version | undefined {
  return Number(mode) === 0 ? undefined : { mode, id };
}

export async function compareTrees(store: Store, from: string, to: string): Promise<Change[]> {
  const output = from === to ? '' : await inStore(store, ['diff-tree', '-r', '-z', '--no-renames', from, to]);
  return [...output.matchAll(RAW_CHANGE)].map(([, oldMode, newMode, oldId, newId, , path = '']) => ({
    path,
    from: versionOf(oldMode, oldId),
    to: versionOf(newMode, newId),
  }));
}

/** The files that changed. One that `before` left out may have been there all along, so it is not taken for new. */
export async function changesBetween(store: Store, before: Checkpoint, after: Checkpoint): Promise<Change[]> {
  const wasSkipped = skippedIn(before.skipped);
  return (await compareTrees(store, before.tree, after.tree)).filter(({ path, from }) => from || !wasSkipped(path));
}

/** What `before` left out, and has been deleted or rewritten since. Nobody knows what changed within a folder. */
export function goneUnsaved(place: Place, before: Checkpoint): Skipped[] {
  return before.skipped.filter(({ path, stamp, why }) => {
    const stats = tryLstat(fileAt(place, path));
    return why !== 'hidden' && (!stats || (stamp !== undefined && stamp !== stampOf(stats)));
  });
}
