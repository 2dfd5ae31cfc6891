import { rmSync } from 'node:fs';
import { tryLstat } from '../../base/paths.ts';
import { goneUnsaved } from './changes.ts';
import { takeCheckpoint } from './checkpoint.ts';
import { skippedIn } from './choose.ts';
import { endedFile, type Skipped, type TurnRecord } from './records.ts';
import { type FilesRestored, restoreFiles } from './restore-files.ts';
import { requireSameBranch, restoreHead, restoreIndex } from './restore-git.ts';
import { fileAt, type Store } from './store.ts';
import { type Author, closeTurn, isSameState, openTurn } from './turn.ts';

export interface Undone extends FilesRestored {
  hasChanged: boolean;
  /** What no checkpoint held, and is gone, changed or new. */
  unsaved: Skipped[];
  /** How many paths of the index were taken back. */
  staged: number;
  /** Where HEAD is now, if it was moved. */
  head?: { branch?: string; commit?: string };
  /** What could not be taken back in the repository. */
  notes: string[];
}

/** An undo is a turn itself. The caller holds the store's lock, and has seen that no guest is at work. */
export async function undoTurn(store: Store, turn: TurnRecord, author: Author): Promise<Undone> {
  const { place } = store;
  const now = await takeCheckpoint(store, [turn.before]);
  const { before, after = now } = turn;
  const git = before.git && after.git && now.git && { before: before.git, after: after.git, now: now.git };
  if (git) await requireSameBranch(place, git);
  const wasSkipped = skippedIn(before.skipped);
  const made = after.skipped.filter(({ path }) => !wasSkipped(path) && tryLstat(fileAt(place, path)));
  const unsaved = [...goneUnsaved(place, before), ...made];
  const own = openTurn(store, author, now);
  const restore = async () => {
    // The repository comes first: if git holds a lock there, no file has changed yet.
    const staged = git ? await restoreIndex(store, git, now.tree) : 0;
    const notes = git ? await restoreHead(place, git) : [];
    return { ...(await restoreFiles(store, { before, after, now })), staged, notes, unsaved };
  };
  // One that changed nothing is not kept, so that the next try means the same turn.
  const close = async () => {
    const { after: end } = await closeTurn(store, own);
    if (isSameState(now, end)) rmSync(endedFile(store.folder, own));
    return end;
  };
  const undone = await restore().catch(async (error) => {
    await close();
    throw error;
  });
  const end = await close();
  const { branch, commit } = end.git ?? {};
  const head = branch === now.git?.branch && commit === now.git?.commit ? undefined : { branch, commit };
  return { ...undone, head, hasChanged: !isSameState(now, end) };
}
