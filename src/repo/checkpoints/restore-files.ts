import { chmodSync, readdirSync, rmdirSync, rmSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';
import { errorCode } from '../../base/failure.ts';
import { tryLstat } from '../../base/paths.ts';
import { passOver } from '../../protocol/debug.ts';
import { raw } from '../guard/bytes.ts';
import { type Change, changesBetween, compareTrees, type Version } from './changes.ts';
import type { Checkpoint, Place } from './records.ts';
import { fileAt, foldersOf, isDirect, joined, onFiles, type Store } from './store.ts';

/** A turn's two checkpoints, and one of the present. */
export interface Span {
  before: Checkpoint;
  after: Checkpoint;
  now: Checkpoint;
}

export interface FilesRestored {
  restored: string[];
  /** Somebody has changed these since the turn. */
  kept: string[];
  /** Something that no checkpoint holds is in their place, or they cannot be written. */
  blocked: string[];
}

function isSame(a: Version | undefined, b: Version | undefined): boolean {
  return a?.id === b?.id && a?.mode === b?.mode;
}

/** Removes a folder that holds nothing but empty folders. */
function removeIfHollow(folder: Buffer): void {
  for (const entry of readdirSync(folder, { withFileTypes: true, encoding: 'latin1' })) {
    if (entry.isDirectory()) removeIfHollow(Buffer.concat([folder, raw(`/${entry.name}`)]));
  }
  rmdirSync(folder);
}

/** Clears a path, unless that would take something that is not saved. No link is followed. */
function makeWay(place: Place, { path, to }: Change): boolean {
  if (!isDirect(place, path)) return false;
  const file = fileAt(place, path);
  const stats = tryLstat(file);
  try {
    if (stats?.isDirectory()) removeIfHollow(file);
    else if (stats && to) unlinkSync(file);
    else if (stats) return false;
    return true;
  } catch (error) {
    passOver('clearing a path')(error);
    return false;
  }
}

function removeEmptyFolders(place: Place, paths: string[]): void {
  for (const folder of [...new Set(paths.flatMap(foldersOf))].sort().reverse()) {
    try {
      rmdirSync(fileAt(place, folder));
    } catch (error) {
      if (errorCode(error) !== 'ENOTEMPTY') passOver('removing an empty folder')(error);
    }
  }
}

async function writeFiles(store: Store, changes: Change[]): Promise<void> {
  const index = join(store.folder, 'undo-index');
  const env = { GIT_INDEX_FILE: index };
  const input = joined(changes.map(({ path, from }) => `${from?.mode} ${from?.id} 0\t${path}`));
  for (const file of [index, `${index}.lock`]) rmSync(file, { force: true });
  await onFiles(store, ['update-index', '-z', '--index-info'], { input, env });
  // The caller sees which files are missing.
  await onFiles(store, ['checkout-index', '--all'], { env }).catch(passOver('writing files'));
  rmSync(index, { force: true });
}

/** Those of the files that were just written, and of any whose permissions alone the turn changed. */
function restoreModes(place: Place, { before, after, now }: Span, written: string[], changed: Set<string>): string[] {
  const [old, left, present] = [new Map(before.modes), new Map(after.modes), new Map(now.modes)];
  const alone = [...new Set([...old.keys(), ...left.keys()])].filter(
    (path) => !changed.has(path) && old.get(path) !== left.get(path) && left.get(path) === present.get(path),
  );
  for (const path of [...written.filter((each) => old.has(each)), ...alone]) {
    const stats = isDirect(place, path) ? tryLstat(fileAt(place, path)) : undefined;
    if (stats?.isFile()) chmodSync(fileAt(place, path), old.get(path) ?? (stats.mode & 0o100 ? 0o755 : 0o644));
  }
  return alone;
}

/** Reverses what the turn did to each file that is still as the turn left it. */
export async function restoreFiles(store: Store, span: Span): Promise<FilesRestored> {
  const { place } = store;
  const { before, after, now } = span;
  const changes = await changesBetween(store, before, after);
  const later = new Map((await compareTrees(store, after.tree, now.tree)).map(({ path, to }) => [path, to]));
  const kept = changes.filter(({ path, from }) => later.has(path) && !isSame(later.get(path), from));
  const due = changes.filter(({ path }) => !later.has(path));

  const removed = due.filter((change) => !change.from && makeWay(place, change)).map(({ path }) => path);
  removeEmptyFolders(place, removed);
  const cleared = due.filter((change) => change.from && makeWay(place, change));
  await writeFiles(store, cleared);
  const written = cleared.map(({ path }) => path).filter((path) => tryLstat(fileAt(place, path)));
  const changed = new Set([...changes.map(({ path }) => path), ...later.keys()]);
  const restored = new Set([...removed, ...written, ...restoreModes(place, span, written, changed)]);

  const blocked = due.filter(({ path }) => !restored.has(path));
  return {
    restored: [...restored].sort(),
    kept: kept.map(({ path }) => path),
    blocked: blocked.map(({ path }) => path),
  };
}
