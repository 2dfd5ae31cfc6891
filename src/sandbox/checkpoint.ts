import { appendFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { asFailure } from '../base/failure.ts';
import { readText } from '../base/files.ts';
import { hostUser } from '../base/host-user.ts';
import type { Log } from '../base/log.ts';
import type { Say } from '../base/output.ts';
import { isDirectory, tryLstat } from '../base/paths.ts';
import { someOf } from '../base/table.ts';
import { hasLease } from '../lease/lease.ts';
import { withLock } from '../model/lock.ts';
import type { Plan } from '../model/plan.ts';
import { passOver } from '../protocol/debug.ts';
import { goneUnsaved } from '../repo/checkpoints/changes.ts';
import { readLatest, takeCheckpoint } from '../repo/checkpoints/checkpoint.ts';
import { skippedIn } from '../repo/checkpoints/choose.ts';
import { destroyedBy } from '../repo/checkpoints/losses.ts';
import type { Place, Skipped, StoredTurn, TurnRecord } from '../repo/checkpoints/records.ts';
import { lockOf, openFile, readTurn, shortId, storeFolder } from '../repo/checkpoints/records.ts';
import type { Store } from '../repo/checkpoints/store.ts';
import { isOverCaps, trim } from '../repo/checkpoints/trim.ts';
import { type Author, closeTurn, openTurn } from '../repo/checkpoints/turn.ts';
import { toText } from '../repo/guard/bytes.ts';
import { separateHardLinks } from '../repo/hard-links.ts';
import type { JobOptions } from './job-types.ts';
import type { Ground } from './plan.ts';
import type { Site } from './site.ts';
import type { Summary } from './summary.ts';

/* The checkpoints around a turn. Whatever goes wrong with one is told, and the turn goes on. */

/** The sandbox's name, and where it works. */
interface Writer {
  name: string;
  worktree?: string;
}

export function isLiveIn(stateDir: string): (turn: StoredTurn) => boolean {
  return ({ isOpen, name }) => isOpen && hasLease(stateDir, name);
}

export function namesOf(paths: (string | Skipped)[]): string {
  return someOf(paths.map((each) => toText(typeof each === 'string' ? each : each.path)));
}

/** What a teardown found, when it was too late to tell the conversation. */
function untoldFile(folder: string): string {
  return join(folder, 'untold');
}

async function beginTurn(stateDir: string, place: Place, author: Author): Promise<string[]> {
  const store = { folder: storeFolder(stateDir, place.worktree), place };
  return withLock(stateDir, lockOf(store.folder), async () => {
    // A conversation hears once of what is left out.
    const told = skippedIn((author.kind === 'task' && readLatest(store.folder)?.checkpoint.skipped) || []);
    const { before } = openTurn(store, author, await takeCheckpoint(store));
    const untold = author.kind === 'task' ? readText(untoldFile(store.folder)) : undefined;
    if (untold) rmSync(untoldFile(store.folder));
    const left = before.skipped.filter(({ why, path }) => why === 'many' && told(path)?.why !== why);
    const tooMuch = `the checkpoint has no room for ${namesOf(left)}, so "undo" cannot bring that back.`;
    return [...(untold?.trimEnd().split('\n') ?? []), ...(left.length > 0 ? [tooMuch] : [])];
  });
}

/**
 * What must be done before a guest writes: the first checkpoint, and the copies of hard-linked files. It is started as
 * soon as there is a lease, and awaited last. Returns what to tell the user.
 */
export function prepareWorktree(
  { settings, workspace, git }: Ground & Partial<Pick<Site, 'git'>>,
  { guard }: Plan,
  about: Pick<Summary, 'name' | 'kind' | 'task' | 'user' | 'tool'> | undefined,
  log: Log,
): Promise<string[]> {
  if (!workspace || !guard) return Promise.resolve([]);
  const { worktree, gitDir, record } = workspace;
  const place = { worktree, gitDir, record, hide: settings.hide, ignoreFiles: git?.files['core.excludesfile'] ?? [] };
  const author: Author | undefined = about && {
    ...about,
    ...(about.kind === 'task' ? { kind: 'task' } : { kind: 'run', task: undefined, user: hostUser() }),
  };
  const begun = author && settings.checkpoints ? beginTurn(settings.stateDir, place, author) : Promise.resolve([]);
  const prepared = Promise.all([
    begun.catch((error) => [`this turn has no checkpoint, and cannot be undone: ${asFailure(error).message}`]),
    separateHardLinks(workspace),
  ]).then(([messages, copied]) => {
    if (copied > 0) log.note(`files with a hard link outside the workspace were replaced by copies: ${copied}.`);
    return messages;
  });
  prepared.catch(passOver('preparing a worktree'));
  return prepared;
}

/** The last thing before a job starts. In a sandbox that lasts, the host may have made new hard links since. */
export async function beforeJob(
  { guard }: Plan,
  { role, say, onEvent }: JobOptions,
  prepared?: Promise<string[]>,
): Promise<void> {
  if (role === 'command' && guard) await separateHardLinks(guard);
  for (const advice of (await prepared) ?? []) {
    if (onEvent) onEvent({ advice });
    else say(advice);
  }
}

async function closeAndJudge(store: Store, turn: TurnRecord): Promise<string[]> {
  const { after, changes } = await closeTurn(store, turn);
  const lost = await destroyedBy(store, turn, after, changes);
  const unsaved = goneUnsaved(store.place, turn.before).filter(
    ({ why, path }) => why !== 'ignored' && after.skipped.every((each) => each.path !== path),
  );
  const [id, undo] = [shortId(turn), `agor-sandbox undo ${shortId(turn)}`];
  const destroyed = `turn ${id} destroyed work that was in no commit: ${namesOf(lost)}. To take the turn back, run this on the host: \`${undo}\``;
  const beyond = `turn ${id} deleted what its checkpoint had no room for: ${namesOf(unsaved)}.`;
  return [...(lost.length > 0 ? [destroyed] : []), ...(unsaved.length > 0 ? [beyond] : [])];
}

/** Takes the last checkpoint, once the host's git directory has all that the turn did. A second call does nothing. */
export async function endTurn(stateDir: string, { name, worktree }: Writer, say: Say): Promise<void> {
  const folder = storeFolder(stateDir, worktree ?? '');
  const file = openFile(folder, name);
  if (!tryLstat(file)) return;
  const work = async () => {
    const turn = readTurn(file);
    if (!turn || !isDirectory(turn.place.worktree)) return;
    (await closeAndJudge({ folder, place: turn.place }, turn)).forEach(say);
    if (isOverCaps(folder)) await trim(folder, isLiveIn(stateDir)).catch((error) => say(asFailure(error).message));
  };
  await withLock(stateDir, lockOf(folder), work).catch((error) =>
    say(`the end of this turn has no checkpoint, so "undo" would take back later edits too: ${asFailure(error).what}`),
  );
}

/** For a teardown, after a Stop or a crash. The worktree's next prompt tells the conversation. */
export function endTurnLate(stateDir: string, writer: Writer & { taskId?: string }, say: Say): Promise<void> {
  return endTurn(stateDir, writer, (message) => {
    say(message);
    try {
      if (writer.taskId) appendFileSync(untoldFile(storeFolder(stateDir, writer.worktree ?? '')), `${message}\n`);
    } catch (error) {
      passOver('keeping a notice for later')(error);
    }
  });
}
