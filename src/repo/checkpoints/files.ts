import { closeSync, openSync, readSync, statfsSync } from 'node:fs';
import { join } from 'node:path';
import { Exit, Failure } from '../../base/failure.ts';
import { MIB } from '../../base/files.ts';
import { randomHex } from '../../base/ids.ts';
import { tryLstat } from '../../base/paths.ts';
import { UNFINISHED_COPY } from '../hard-links.ts';
import { type Choice, choose, type Found, skippedIn } from './choose.ts';
import type { Skipped } from './records.ts';
import { fields, foldersOf, isDirect, joined, onFiles, onHost, type Store } from './store.ts';

/* Brings the store's index up to date with the worktree. `git add` would run a nested repository's filters. */

/** How many more files a checkpoint may hold than git tracks, and how much one may have to read. */
export const MOST_UNTRACKED = 10_000;
const MOST_READ = 256 * MIB;
/** A plain folder with more is no one project, and a part of it would not be worth the wait. */
const MOST_IN_PLAIN = 50_000;
const DEEPEST_NESTING = 8;
const STATUS = 'status --porcelain -z --untracked-files=all --ignored=matching --ignore-submodules=all --no-renames';

export interface Wishes {
  /** What an earlier checkpoint of this turn left out stays out, even if the turn has deleted `.gitignore`. */
  keepOut: Skipped[];
  /** The host's index may track files in ignored folders that ours lacks. */
  isIndexNew: boolean;
  /** False once a turn has begun, since what it made must not stop its undo. */
  mayGiveUp: boolean;
}

function entriesIn(index: string): number {
  if (!tryLstat(index)) return 0;
  const header = Buffer.alloc(12);
  const fd = openSync(index, 'r');
  readSync(fd, header);
  closeSync(fd);
  return header.readUInt32BE(8);
}

/** The store has no commit, so every entry counts as added, and only the second letter of its status is news. */
async function listDifferences(store: Store, depth = 0): Promise<(Found & { isGone: boolean })[]> {
  const output = `\0${await onFiles(store, STATUS.split(' '))}`;
  const found = [...output.matchAll(/\0.([^ ]) ([^\0]+)/g)].map(([, letter, path = '']) => ({
    path,
    state: letter === '?' ? ('new' as const) : letter === '!' ? ('ignored' as const) : ('changed' as const),
    isGone: letter === 'D',
  }));
  const nested = found.filter(({ path, state }) => state === 'new' && path.endsWith('/'));
  if (nested.length === 0 || depth === DEEPEST_NESTING) return found;
  // Once the index has an entry in a nested repository, git lists its files as those of any folder.
  const id = (await onFiles(store, ['hash-object', '--stdin'], { input: '' })).trim();
  const input = joined(nested.map(({ path }) => `100644 ${id} 0\t${path}${randomHex(16)}`));
  await onFiles(store, ['update-index', '--replace', '-z', '--index-info'], { input });
  return listDifferences(store, depth + 1);
}

async function trackedIn(store: Store, ignored: Skipped[]): Promise<Found[]> {
  const isInside = skippedIn(ignored);
  const tracked = fields(await onHost(store.place, ['ls-files', '-z']));
  const tops = new Set(ignored.map(({ path }) => path.split('/')[0]));
  const paths = tracked.filter((path) => tops.has(path.slice(0, path.indexOf('/'))) && isInside(path));
  return paths.filter((path) => isDirect(store.place, path)).map((path) => ({ path, state: 'changed' }));
}

/** A checkpoint must not take the space that its turn needs. It holds each new file twice for a moment. */
function roomOnDisk({ folder }: Store): number {
  const { bavail, bsize } = statfsSync(folder);
  return (bavail * bsize) / 3;
}

export async function updateIndex(store: Store, index: string, wishes: Wishes): Promise<Choice & { isSame: boolean }> {
  const { place } = store;
  const own = place.record ?? place.gitDir;
  const differences = await listDifferences(store);
  if (!own && wishes.mayGiveUp && differences.length > MOST_IN_PLAIN) {
    const what = `the folder has no git, and more than ${MOST_IN_PLAIN.toLocaleString('en')} files.`;
    throw new Failure(Exit.refused, what, 'Name a smaller one, or list what can be made again in a .gitignore.');
  }
  const keptOut = skippedIn(wishes.keepOut.filter(({ stamp }) => stamp === undefined));
  const folders = new Map<string, Skipped>();
  const found: Found[] = [];
  for (const { path, state, isGone } of differences) {
    const ignored = path.endsWith('/') ? { path, why: 'ignored' as const } : undefined;
    const folder = state === 'changed' ? undefined : (ignored ?? keptOut(path));
    if (folder) folders.set(folder.path, folder);
    else if (!isGone && !path.includes(UNFINISHED_COPY)) found.push({ path, state });
  }
  const forced = own && wishes.isIndexNew && folders.size > 0 ? await trackedIn(store, [...folders.values()]) : [];

  const held = entriesIn(index) - differences.filter(({ isGone }) => isGone).length;
  const files = Math.max(0, MOST_UNTRACKED + (own ? entriesIn(join(own, 'index')) : 0) - held);
  const bytes = Math.min(MOST_READ, roomOnDisk(store));
  const knownFolders = async () => new Set(fields(await onFiles(store, ['ls-files', '-z'])).flatMap(foldersOf));
  const choice = await choose(place, [...found, ...forced], { files, bytes }, knownFolders);

  const added = new Set(choice.kept.map(({ path }) => path));
  const removed = differences.filter(({ path, state }) => state === 'changed' && !added.has(path));
  const update = (flags: string[], paths: string[]) =>
    paths.length > 0 && onFiles(store, ['update-index', ...flags, '-z', '--stdin'], { input: joined(paths) });
  await update(
    ['--force-remove'],
    removed.map(({ path }) => path),
  );
  await update(['--add', '--remove', '--replace'], [...added].sort());
  const skipped = [...folders.values(), ...choice.skipped];
  return { kept: choice.kept, skipped, isSame: added.size + removed.length === 0 };
}
