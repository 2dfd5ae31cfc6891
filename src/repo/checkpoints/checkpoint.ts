import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod/mini';
import { asFailure, Exit } from '../../base/failure.ts';
import { makePrivateDir, readText, removeTree } from '../../base/files.ts';
import { parseJson } from '../../base/json.ts';
import { tryLstat } from '../../base/paths.ts';
import { optionalText, textList } from '../../base/record.ts';
import { passOver } from '../../protocol/debug.ts';
import { fingerprintOf } from '../glance.ts';
import { MOST_UNTRACKED, updateIndex } from './files.ts';
import { blobsOf, commitsOf, indexStamp, pin, readHeads, readStaged } from './git-state.ts';
import { type Checkpoint, checkpointSchema, type Place } from './records.ts';
import { copyIgnores, copyIndex, makeStore, seedIndex } from './seed.ts';
import { borrowing, fileAt, inStore, joined, type Store } from './store.ts';

/** What the store's index holds. Without this file the next checkpoint starts afresh. */
const latestSchema = z.object({
  checkpoint: checkpointSchema,
  place: z.string(),
  indexStamp: z.string(),
  /** Of a small plain folder. */
  fingerprint: optionalText,
  /** Files whose permissions are looked at each time, since git passes over a change to those alone. */
  watched: textList,
});

type Latest = z.infer<typeof latestSchema>;

export function latestFile(folder: string): string {
  return join(folder, 'latest.json');
}

export function readLatest(folder: string): Latest | undefined {
  return latestSchema.safeParse(parseJson(readText(latestFile(folder), Number.POSITIVE_INFINITY) ?? '')).data;
}

export function objectsOf({ tree, git }: Checkpoint): string[] {
  return [tree, ...blobsOf(git?.staged ?? [])];
}

/** Copies into one pack of the store what `wanted` needs and `held` lacks. Returns the pack's name. */
export async function pack(store: Pick<Store, 'folder' | 'env'>, wanted: string[], held: string[]): Promise<string> {
  const input = joined([...new Set([...wanted, ...held.map((id) => `^${id}`)])], '\n');
  const base = join(store.folder, 'objects', 'pack', 'pack');
  const args = ['pack-objects', '--revs', '--quiet', '--non-empty', '--window=0', base];
  return (await inStore(store, args, { input })).trim();
}

export function treesOf(commits: string[]): string[] {
  return commits.map((id) => `${id}^{tree}`);
}

function unusualModes(place: Place, paths: string[]): Checkpoint['modes'] {
  return paths.flatMap((path): Checkpoint['modes'] => {
    const stats = tryLstat(fileAt(place, path));
    const mode = stats?.isFile() ? stats.mode & 0o777 : 0o644;
    return mode === 0o644 || mode === 0o755 ? [] : [[path, mode]];
  });
}

async function record(store: Store, index: string, known: Latest | undefined, earlier: Checkpoint[]) {
  const { folder, place } = store;
  const stamp = indexStamp(place);
  const branches = earlier.flatMap(({ git }) => git?.tips.map(([name]) => name) ?? []);
  const { heads, isPinned = true } = place.gitDir ? await readHeads(store, branches, known?.checkpoint) : {};
  const latest = isPinned ? known : undefined;
  const last = latest?.checkpoint;
  if (!latest) {
    await makeStore(store);
    await seedIndex(store, index);
  } else if (tryLstat(join(folder, 'index'))) {
    copyIndex(join(folder, 'index'), index);
  }
  copyIgnores(store);

  const isIndexNew = latest?.indexStamp !== stamp || last?.git?.commit !== heads?.commit;
  const keepOut = earlier.flatMap((each) => each.skipped);
  const unpinned = commitsOf(heads).filter((id) => !commitsOf(last?.git).includes(id));
  const [{ kept, skipped, isSame }, staged] = await allSettled(
    updateIndex(store, index, { keepOut, isIndexNew, mayGiveUp: earlier.length === 0 }),
    heads && isIndexNew ? readStaged(place, heads.commit) : (last?.git?.staged ?? []),
    pin(store, unpinned),
  );
  const tree = last && isSame ? last.tree : (await inStore(store, ['write-tree', '--missing-ok'])).trim();
  const paths = new Set([...(latest?.watched ?? []), ...kept.map(({ path }) => path)]);
  const watched = [...paths].slice(-MOST_UNTRACKED);
  const modes = unusualModes(place, [...new Set([...(last?.modes ?? []).map(([path]) => path), ...paths])]);
  const checkpoint = { tree, modes, skipped, git: heads && { ...heads, staged } };

  // The host's gc may drop any object that no pinned commit has, so the store needs its own copy of those.
  const held = last ? objectsOf(last) : [];
  const had = new Set(held);
  const wanted = objectsOf(checkpoint).filter((id) => !had.has(id));
  if (wanted.length > 0) await pack(store, wanted, [...held, ...treesOf(commitsOf(heads))]);
  return { checkpoint, indexStamp: stamp, watched };
}

/** As Promise.all, but no git is still at work when it fails. */
async function allSettled<T extends unknown[]>(...work: T) {
  await Promise.allSettled(work);
  return Promise.all(work);
}

/** All is done in a scratch folder, so a checkpoint that fails leaves nothing on the disk. */
async function attempt({ folder, place }: Store, known: Latest | undefined, earlier: Checkpoint[]) {
  const scratch = join(folder, 'scratch');
  const index = join(scratch, 'index');
  try {
    removeTree(scratch);
    makePrivateDir(join(scratch, 'pack'));
    const env = { GIT_INDEX_FILE: index, GIT_OBJECT_DIRECTORY: scratch, ...borrowing(folder) };
    const made = await record({ folder, place, env }, index, known, earlier);
    rmSync(latestFile(folder), { force: true });
    if (tryLstat(index)) renameSync(index, join(folder, 'index'));
    return made;
  } finally {
    removeTree(scratch);
  }
}

/** The caller holds the store's lock. `earlier` are the checkpoints that this one will be compared with. */
export async function takeCheckpoint(store: Store, earlier: Checkpoint[] = []): Promise<Checkpoint> {
  const place = JSON.stringify(store.place);
  const stored = readLatest(store.folder);
  const known = stored?.place === place ? stored : undefined;
  const fingerprint = store.place.gitDir ? undefined : fingerprintOf(store.place.worktree);
  if (fingerprint && fingerprint === known?.fingerprint) return known.checkpoint;

  const made = await attempt(store, known, earlier).catch((error) => {
    if (asFailure(error).exitCode !== Exit.setup) throw error;
    // Another writer may have changed a file as git read it, or the store's index may be damaged.
    passOver('a first try at a checkpoint')(error);
    return attempt(store, undefined, earlier);
  });
  const isGeneral = earlier.every(({ skipped }) => skipped.length === 0);
  const latest: Latest = { ...made, place, fingerprint: isGeneral ? fingerprint : undefined };
  writeFileSync(latestFile(store.folder), JSON.stringify(latest));
  return made.checkpoint;
}
