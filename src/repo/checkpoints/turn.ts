import { renameSync } from 'node:fs';
import { type Change, changesBetween } from './changes.ts';
import { takeCheckpoint } from './checkpoint.ts';
import { type Checkpoint, endedFile, openFile, type TurnRecord, writeTurn } from './records.ts';
import { onHost, type Store } from './store.ts';

/* A turn's two checkpoints. The caller holds the store's lock. */

export type Author = Pick<TurnRecord, 'name' | 'kind' | 'task' | 'user' | 'tool'>;

export function openTurn({ folder, place }: Store, author: Author, before: Checkpoint): TurnRecord {
  const turn: TurnRecord = { version: 1, ...author, place, startedAt: Date.now(), before };
  writeTurn(folder, turn);
  return turn;
}

export function isSameState(before: Checkpoint, after: Checkpoint | undefined): boolean {
  return JSON.stringify(before) === JSON.stringify(after);
}

async function countCommits({ place, before }: TurnRecord, after: Checkpoint): Promise<number> {
  const [from, to] = [before.git?.commit, after.git?.commit];
  if (!to || to === from) return 0;
  return Number(await onHost(place, ['rev-list', '--count', to, ...(from ? [`^${from}`] : []), '--']));
}

/** The turn counts as ended even if this fails, and its first checkpoint can still be brought back. */
export async function closeTurn(store: Store, turn: TurnRecord): Promise<{ after: Checkpoint; changes: Change[] }> {
  try {
    const after = await takeCheckpoint(store, [turn.before]);
    const [changes, commits] = await Promise.all([
      changesBetween(store, turn.before, after),
      countCommits(turn, after),
    ]);
    writeTurn(store.folder, { ...turn, endedAt: Date.now(), after, files: changes.length, commits });
    return { after, changes };
  } finally {
    renameSync(openFile(store.folder, turn.name), endedFile(store.folder, turn));
  }
}
