import { join } from 'node:path';
import { Exit, Failure } from '../../base/failure.ts';
import { quoteWord } from '../../base/shell.ts';
import { shown } from '../../base/table.ts';
import { toText } from '../guard/bytes.ts';
import { blobsOf } from './git-state.ts';
import type { GitState, Place } from './records.ts';
import { borrowing, fields, joined, onHost, removal, type Store, splitEntry } from './store.ts';

/* Takes the host's index, branches and HEAD back to where a turn found them. */

export interface GitSpan {
  before: GitState;
  after: GitState;
  now: GitState;
}

const REASON = ['-m', 'agor-sandbox undo'];

export function branchName(ref: string): string {
  return toText(ref).replace(/^refs\/heads\//, '');
}

async function isCheckedOutElsewhere(place: Place, now: GitState, branch: string): Promise<boolean> {
  if (branch === now.branch) return false;
  return fields(await onHost(place, ['worktree', 'list', '--porcelain']), '\n').includes(`branch ${branch}`);
}

/** The files of one branch must not be put on another. */
export async function requireSameBranch(place: Place, { before, after, now }: GitSpan): Promise<void> {
  if (now.branch !== after.branch && now.branch !== before.branch) {
    const back = after.branch ? quoteWord(branchName(after.branch)) : `--detach ${after.commit}`;
    const what = `${shown(place.worktree)} is no longer on the branch where that turn left it.`;
    throw new Failure(Exit.refused, what, `Run "git switch ${shown(back)}" there first.`);
  }
  if (before.branch && (await isCheckedOutElsewhere(place, now, before.branch))) {
    const what = `that turn began on ${shown(branchName(before.branch))}, which another worktree has checked out.`;
    throw new Failure(Exit.refused, what, 'Switch that one to another branch first.');
  }
}

/** Every entry of the index at that time, by path. */
async function indexOf(place: Place, { commit, staged }: GitState): Promise<Map<string, string[]>> {
  const tree = commit ? fields(await onHost(place, ['ls-tree', '-r', '-z', '--full-tree', commit])) : [];
  const entries = new Map(tree.map(splitEntry).map(([path, entry]) => [path, [`${entry.replace(/ \w+/, '')} 0`]]));
  const lines = staged.map(splitEntry);
  for (const [path] of lines) entries.set(path, []);
  for (const [path, entry] of lines) if (!entry.startsWith('000000')) entries.get(path)?.push(entry);
  return entries;
}

/** Reverses each entry that is still as the turn left it. Returns how many. */
export async function restoreIndex({ folder, place }: Store, span: GitSpan, anyId: string): Promise<number> {
  const [before, after, now] = await Promise.all([
    indexOf(place, span.before),
    indexOf(place, span.after),
    indexOf(place, span.now),
  ]);
  const at = (index: Map<string, string[]>, path: string) => index.get(path)?.join() ?? '';
  const due = [...new Set([...before.keys(), ...after.keys()])].filter(
    (path) => at(before, path) !== at(after, path) && at(after, path) === at(now, path),
  );
  if (due.length === 0) return 0;
  // What was only staged may be gone from the host's objects by now.
  const blobs = blobsOf(span.before.staged);
  const base = join(place.gitDir ?? '', 'objects', 'pack', 'pack');
  const copy = { input: joined(blobs, '\n'), env: borrowing(folder) };
  if (blobs.length > 0) await onHost(place, ['pack-objects', '--quiet', base], copy);

  const tagged = fields(await onHost(place, ['ls-files', '-t', '-z']));
  const sparse = new Set(tagged.filter((line) => line.startsWith('S')).map((line) => line.slice(2)));
  const entries = due.flatMap((path) => (before.get(path) ?? []).map((entry) => `${entry}\t${path}`));
  const input = joined([...due.map((path) => removal(path, anyId)), ...entries]);
  await onHost(place, ['update-index', '-z', '--index-info'], { input });
  const unseen = due.filter((path) => sparse.has(path) && at(before, path).endsWith(' 0'));
  if (unseen.length > 0)
    await onHost(place, ['update-index', '--skip-worktree', '-z', '--stdin'], { input: joined(unseen) });
  return due.length;
}

async function restoreBranches(place: Place, { before, after, now }: GitSpan): Promise<string[]> {
  const [left, present] = [new Map(after.tips), new Map(now.tips)];
  const notes: string[] = [];
  for (const [branch, id] of before.tips) {
    const tip = present.get(branch);
    if (id === left.get(branch) || id === tip) continue;
    if (tip !== left.get(branch) || (await isCheckedOutElsewhere(place, now, branch))) {
      const was = id ? ` Before the turn it was at ${id.slice(0, 12)}.` : '';
      notes.push(`${shown(branchName(branch))} has moved on since the turn, so it keeps its commits.${was}`);
      continue;
    }
    const input = id ? `update ${branch}\0${id}\0${tip || '0'.repeat(id.length)}\0` : `delete ${branch}\0${tip}\0`;
    await onHost(place, ['update-ref', ...REASON, '-z', '--stdin'], { input });
  }
  return notes;
}

/** Returns what could not be taken back. A branch that the turn made stays. */
export async function restoreHead(place: Place, span: GitSpan): Promise<string[]> {
  const { before, after, now } = span;
  const notes = await restoreBranches(place, span);
  const isAsLeft = now.branch === after.branch && (now.branch !== undefined || now.commit === after.commit);
  if (before.branch && before.branch !== now.branch) {
    await onHost(place, ['symbolic-ref', ...REASON, 'HEAD', toText(before.branch)]);
  } else if (!before.branch && before.commit && isAsLeft) {
    await onHost(place, ['update-ref', ...REASON, '--no-deref', 'HEAD', before.commit]);
  } else if (!before.branch && before.commit !== after.commit && before.commit !== now.commit) {
    notes.push(`HEAD has moved on since the turn, so it stays. Before the turn it was at ${before.commit}.`);
  }
  for (const command of now.unfinished.filter((each) => after.unfinished.includes(each))) {
    if (!before.unfinished.includes(command)) await onHost(place, [command, '--quit']);
  }
  const ended = before.unfinished.filter((command) => !now.unfinished.includes(command));
  return [
    ...notes,
    ...ended.map((command) => `a "git ${command}" was under way before the turn, and cannot be taken up again.`),
  ];
}
