import { stateDirsOf } from '../agor/config.ts';
import { Exit, Failure } from '../base/failure.ts';
import { hostUser } from '../base/host-user.ts';
import { randomHex } from '../base/ids.ts';
import { print, printJson, warn } from '../base/output.ts';
import { contains } from '../base/paths.ts';
import { shown } from '../base/table.ts';
import { listLeases } from '../lease/lease.ts';
import { withLock } from '../model/lock.ts';
import { lockOf, type Place, shortId } from '../repo/checkpoints/records.ts';
import { branchName } from '../repo/checkpoints/restore-git.ts';
import { isSameState } from '../repo/checkpoints/turn.ts';
import { type Undone, undoTurn } from '../repo/checkpoints/undo.ts';
import { toText } from '../repo/guard/bytes.ts';
import { findWorkspace, plainWorkspace } from '../repo/workspace.ts';
import { finishAbandoned } from '../sandbox/abandoned.ts';
import { namesOf } from '../sandbox/checkpoint.ts';
import type { Invocation } from '../settings/settings.ts';
import { findTurns, lastOf, warnOfOverlap } from './find-turn.ts';

function refuseIfLive(stateDirs: string[], { worktree }: Place): void {
  const live = stateDirs
    .flatMap((stateDir) => listLeases(stateDir).leases)
    .filter(({ kind, plan }) => kind !== 'spare' && (!plan || (plan.guard && !plan.guard.isApp)))
    .find((lease) => lease.worktree && (contains(lease.worktree, worktree) || contains(worktree, lease.worktree)));
  if (!live) return;
  const fix =
    live.kind === 'box' ? 'Stop that box first; "agor-sandbox ps" shows it.' : 'Wait for its end, or stop it.';
  throw new Failure(Exit.refused, `sandbox ${live.name} is still at work in ${shown(worktree)}.`, fix);
}

function requireSameRepository(place: Place): void {
  const { gitDir, record } = place.gitDir ? findWorkspace(place.worktree, 'any') : plainWorkspace(place.worktree);
  if (gitDir === place.gitDir && record === place.record) return;
  const what = `${shown(place.worktree)} is no longer the checkout that the turn worked in.`;
  throw new Failure(Exit.refused, what, 'Take what you need from "agor-sandbox diff".');
}

function linesOf({ restored, staged, head, kept, blocked, unsaved, notes }: Undone): string[] {
  const place = [head?.branch && shown(branchName(head.branch)), head?.commit?.slice(0, 12)].filter(Boolean);
  const lines = [
    restored.length > 0 && `restored: ${namesOf(restored)}`,
    staged > 0 && `restored in the index: ${staged} ${staged === 1 ? 'path' : 'paths'}`,
    head && `HEAD is back at ${place.join(' ')}`,
    kept.length > 0 && `not restored, because they have been edited since: ${namesOf(kept)}`,
    blocked.length > 0 && `not restored, because something is in the way or cannot be written: ${namesOf(blocked)}`,
    unsaved.length > 0 && `not undone, because checkpoints leave them out: ${namesOf(unsaved)}`,
    ...notes.map((note) => `not restored: ${note}`),
  ];
  return lines.filter((line) => typeof line === 'string');
}

export async function run(invocation: Invocation): Promise<number> {
  const stateDirs = await stateDirsOf(invocation).catch(() => [invocation.settings.stateDir]);
  for (const stateDir of stateDirs) await finishAbandoned(stateDir);
  const turns = await findTurns(invocation);
  const turn = lastOf(turns, invocation);
  const id = shortId(turn);
  if (isSameState(turn.before, turn.after)) {
    const earlier = turns.findLast(({ before, after }) => !isSameState(before, after));
    const fix = earlier
      ? `For the last one that did, run "agor-sandbox undo ${shortId(earlier)}".`
      : '"agor-sandbox turns" lists the others.';
    throw new Failure(Exit.input, `turn ${id} changed nothing that a checkpoint holds.`, fix);
  }
  const author = { name: `undo-${randomHex(12)}`, kind: 'undo' as const, user: hostUser() };
  // A launch takes its lease before this lock, so none can slip in between.
  const undone = await withLock(turn.stateDir, lockOf(turn.folder), () => {
    refuseIfLive(stateDirs, turn.place);
    requireSameRepository(turn.place);
    return undoTurn(turn, turn, author);
  });
  if (!turn.after) warn(`turn ${id} has no last checkpoint, so this takes back all changes since it began.`);
  warnOfOverlap(turn);

  const { restored, kept, blocked, unsaved, notes, hasChanged } = undone;
  const report = {
    turn: id,
    undo: hasChanged ? shortId(author) : null,
    restored: restored.map(toText),
    kept: kept.map(toText),
    not_restored: [...new Set([...blocked, ...unsaved.map(({ path }) => path)])].map(toText),
    notes,
  };
  const where = `turn ${id} in ${shown(turn.place.worktree)}`;
  const lines = hasChanged
    ? [`undid ${where}`, ...linesOf(undone), `to take this back: agor-sandbox undo ${report.undo}`]
    : [`nothing is left to undo of ${where}`, ...linesOf(undone)];
  if (invocation.settings.json) printJson(report);
  else print(lines.join('\n'));
  return 0;
}
