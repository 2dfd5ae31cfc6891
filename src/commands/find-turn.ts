import { resolve } from 'node:path';
import { stateDirsOf } from '../agor/config.ts';
import { Exit, Failure } from '../base/failure.ts';
import { isShortFor } from '../base/ids.ts';
import { warn } from '../base/output.ts';
import { ancestors, isDirectory, realPath, tryLstat } from '../base/paths.ts';
import { shown, someOf } from '../base/table.ts';
import { listTurns, type StoredTurn, shortId, storeFolder, storeFolders } from '../repo/checkpoints/records.ts';
import { branchName } from '../repo/checkpoints/restore-git.ts';
import { isLiveIn } from '../sandbox/checkpoint.ts';
import type { Invocation } from '../settings/settings.ts';

/** A shorter word would fit some id by chance. */
const SHORTEST_ID = 4;

export interface FoundTurn extends StoredTurn {
  stateDir: string;
  isLive: boolean;
}

function turnsIn(stateDirs: string[], foldersOf: (stateDir: string) => string[]): FoundTurn[] {
  const inside = (stateDir: string) =>
    foldersOf(stateDir)
      .flatMap((folder) => listTurns(folder, warn))
      .map((turn) => ({ ...turn, stateDir, isLive: isLiveIn(stateDir)(turn) }));
  return stateDirs.flatMap(inside).sort((a, b) => a.startedAt - b.startedAt);
}

/** Those of the nearest folder, from this one up, that has any. */
function turnsAt(stateDirs: string[], path: string): FoundTurn[] {
  for (const folder of [path, ...ancestors(path)]) {
    const turns = turnsIn(stateDirs, (stateDir) => [storeFolder(stateDir, folder)]);
    // A repository with no turns is not to be taken for a part of a folder above it.
    if (turns.length > 0 || tryLstat(`${folder}/.git`)) return turns;
  }
  return [];
}

export function branchesOf({ before, after }: StoredTurn): string[] {
  return [after?.git?.branch, before.git?.branch].flatMap((ref) => (ref ? branchName(ref) : []));
}

function named(all: FoundTurn[], where: string): FoundTurn[] {
  const onBranch = all.filter((turn) => branchesOf(turn).includes(where));
  const worktrees = [...new Set(onBranch.map(({ place }) => place.worktree))];
  if (worktrees.length > 1) {
    const what = `the branch ${shown(where)} has had turns in more than one folder: ${someOf(worktrees)}.`;
    throw new Failure(Exit.usage, what, 'Name the folder.');
  }
  if (onBranch.length > 0 || where.replaceAll('-', '').length < SHORTEST_ID) return onBranch;
  const fitting = all.filter(({ task, name }) => [task, name].some((id) => id && isShortFor(where, id)));
  if (new Set(fitting.map(({ task, name }) => task ?? name)).size <= 1) return fitting;
  const what = `"${shown(where)}" fits more than one turn: ${someOf(fitting.map(shortId))}.`;
  throw new Failure(Exit.usage, what, 'Give more of the id.');
}

/** The turns that WHERE names, oldest first: a folder's, a branch's, or the one of a task. */
export async function findTurns(invocation: Invocation): Promise<FoundTurn[]> {
  const stateDirs = await stateDirsOf(invocation).catch(() => [invocation.settings.stateDir]);
  const [where = '.'] = invocation.words;
  const path = realPath(resolve(where));
  const exact = turnsIn(stateDirs, (stateDir) => [storeFolder(stateDir, path)]);
  if (exact.length > 0) return exact;
  const others = /^[./]/.test(where) ? [] : named(turnsIn(stateDirs, storeFolders), where);
  if (others.length > 0) return others;
  if (isDirectory(path)) return turnsAt(stateDirs, path);
  const what = `"${shown(where)}" is no folder, and no branch or task that has a checkpoint.`;
  throw new Failure(Exit.input, what, 'Run "agor-sandbox turns" in the folder, with the same --state-dir as the turn.');
}

export function lastOf(turns: FoundTurn[], { words: [where = '.'] }: Invocation): FoundTurn {
  const last = turns.at(-1);
  if (last) return last;
  const what = `no turn has a checkpoint in ${shown(resolve(where))}.`;
  throw new Failure(Exit.input, what, 'Name a folder, a branch or a task, and give the same --state-dir as the turn.');
}

/** The other turns that were at work in the same folder meanwhile. Their changes are among this one's. */
export function warnOfOverlap(turn: FoundTurn): void {
  const endOf = (each: StoredTurn) => each.endedAt ?? (isLiveIn(turn.stateDir)(each) ? Date.now() : each.startedAt);
  const others = listTurns(turn.folder, () => {}).filter(
    (each) => each.name !== turn.name && each.startedAt < endOf(turn) && turn.startedAt < endOf(each),
  );
  if (others.length > 0) warn(`this includes what was done meanwhile by turn ${someOf(others.map(shortId))}.`);
}
