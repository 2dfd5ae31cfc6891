import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { Exit, Failure } from '../../base/failure.ts';
import { listDir, MIB, removeTree } from '../../base/files.ts';
import { tryLstat } from '../../base/paths.ts';
import { passOver } from '../../protocol/debug.ts';
import { latestFile, objectsOf, pack, readLatest, treesOf } from './checkpoint.ts';
import { commitsOf } from './git-state.ts';
import { type Checkpoint, listTurns, type StoredTurn } from './records.ts';
import { fields, onHost, pinsOf } from './store.ts';

/* The caps. The caller holds the store's lock. */

export const CAPS = { ageMs: 14 * 86_400_000, turns: 200, bytes: 1024 * MIB };
/** After a turn a store may be this far over a cap of age or number, so that it is not rewritten every time. */
const SLACK = 1.1;

function packFiles(folder: string): string[] {
  const packs = join(folder, 'objects', 'pack');
  return listDir(packs).map((name) => join(packs, name));
}

export function sizeOf(folder: string): number {
  return packFiles(folder).reduce((sum, file) => sum + (tryLstat(file)?.size ?? 0), 0);
}

/** When each ended turn began. */
export function startsIn(folder: string): number[] {
  return listDir(join(folder, 'ended')).map((name) => Number.parseInt(name, 10));
}

export function isOverCaps(folder: string): boolean {
  const starts = startsIn(folder);
  const isOld = Date.now() - Math.min(...starts) > CAPS.ageMs * SLACK;
  return isOld || starts.length > CAPS.turns * SLACK || sizeOf(folder) > CAPS.bytes;
}

function checkpointsOf(turns: StoredTurn[]): Checkpoint[] {
  return turns.flatMap(({ before, after }) => (after ? [before, after] : [before]));
}

async function unpin(folder: string, turns: StoredTurn[], wanted: string[]): Promise<void> {
  for (const gitDir of new Set(turns.map(({ place }) => place.gitDir))) {
    if (!gitDir || !tryLstat(gitDir)) continue;
    const place = { worktree: '/', gitDir, hide: [], ignoreFiles: [] };
    const pins = fields(await onHost(place, ['for-each-ref', '--format=%(refname)', pinsOf(folder)]), '\n');
    const unwanted = pins.filter((name) => !wanted.includes(name.slice(pinsOf(folder).length)));
    await onHost(place, ['update-ref', '--stdin'], { input: unwanted.map((name) => `delete ${name}\n`).join('') });
  }
}

/** A checkpoint may lean on an older one's commit, so what stays is packed anew before any pin goes. */
async function keepOnly(folder: string, all: StoredTurn[], kept: StoredTurn[]): Promise<void> {
  for (const { file } of all.filter((turn) => !kept.includes(turn))) rmSync(file, { force: true });
  const latest = readLatest(folder)?.checkpoint;
  const checkpoints = [...checkpointsOf(kept), ...(latest ? [latest] : [])];
  const commits = [...new Set(checkpoints.flatMap(({ git }) => commitsOf(git)))];
  const old = packFiles(folder);
  const name = await pack({ folder }, checkpoints.flatMap(objectsOf), treesOf(commits));
  for (const file of old) if (!name || !file.includes(name)) rmSync(file, { force: true });
  await unpin(folder, all, commits);
}

/** It throws at a record that it cannot read, since that may need any object. */
function allTurns(folder: string): StoredTurn[] {
  return listTurns(folder, (message) => {
    throw new Failure(Exit.setup, `old checkpoints stay, because ${message}`, 'Then run "agor-sandbox gc".');
  });
}

export async function dropStore(folder: string): Promise<void> {
  await unpin(folder, allTurns(folder), []).catch(passOver('dropping the pins of checkpoints'));
  removeTree(folder);
}

/** Drops the oldest turns until the store is within its caps. A live turn stays, and so does the last unless it is old. */
export async function trim(folder: string, isLive: (turn: StoredTurn) => boolean, caps = CAPS): Promise<void> {
  let turns = allTurns(folder);
  const newest = (count: number) => turns.filter((turn, at) => at >= turns.length - count || isLive(turn));
  const fresh = turns.filter(({ startedAt }) => Date.now() - startedAt <= caps.ageMs).length;
  let kept = newest(Math.min(fresh, caps.turns));
  if (kept.length === 0) return dropStore(folder);
  if (kept.length === turns.length && sizeOf(folder) <= caps.bytes) return;
  // A fresh start sheds the files that the store's index has held on to since they came to be ignored.
  if (!kept.some(isLive)) rmSync(latestFile(folder), { force: true });
  for (;;) {
    await keepOnly(folder, turns, kept);
    turns = kept;
    kept = newest(Math.ceil(turns.length / 2));
    if (sizeOf(folder) <= caps.bytes || kept.length === turns.length) return;
  }
}
