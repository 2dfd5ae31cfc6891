import { join } from 'node:path';
import { tryLstat } from '../../base/paths.ts';
import type { Checkpoint, GitState, Place } from './records.ts';
import { fields, joined, onHost, pinsOf, type Store } from './store.ts';

/* What a checkpoint records of the host's repository. */

/** By the file that shows each. */
const UNFINISHED = {
  MERGE_HEAD: 'merge',
  'rebase-merge': 'rebase',
  'rebase-apply/rebasing': 'rebase',
  'rebase-apply/applying': 'am',
  CHERRY_PICK_HEAD: 'cherry-pick',
  REVERT_HEAD: 'revert',
};
export const RAW_CHANGE = /:(\d+) (\d+) (\w+) (\w+) (\w)\0([^\0]*)\0/g;

export type Heads = Omit<GitState, 'staged'>;

export function commitsOf(git: Heads | undefined): string[] {
  return [...new Set([git?.commit ?? '', ...(git?.tips ?? []).map(([, id]) => id)])].filter(Boolean);
}

/** `isPinned` is false if the repository has lost the pins of `last`, as when it was cloned anew. */
export async function readHeads({ folder, place }: Store, branches: string[], last: Checkpoint | undefined) {
  const pins = commitsOf(last?.git).map((id) => pinsOf(folder) + id);
  const [named, listed] = await Promise.all([
    onHost(place, ['symbolic-ref', '--quiet', 'HEAD'], { allows: 1 }),
    onHost(place, ['cat-file', '--batch-check=%(objectname)'], { input: joined(['HEAD', ...branches, ...pins], '\n') }),
  ]);
  const [commit = '', ...ids] = fields(listed, '\n').map((line) => (line.includes(' ') ? '' : line));
  const branch = named.slice(0, -1) || undefined;
  const tips = new Map(branches.map((name, at) => [name, ids[at] ?? '']));
  if (branch) tips.set(branch, commit);
  const unfinished = Object.entries(UNFINISHED).flatMap(([file, command]) =>
    tryLstat(join(place.record ?? place.gitDir ?? '', file)) ? command : [],
  );
  const heads: Heads = { branch, commit: commit || undefined, tips: [...tips], unfinished };
  return { heads, isPinned: !ids.slice(branches.length).includes('') };
}

/** Changes when the host's index does. */
export function indexStamp({ record, gitDir }: Place): string {
  const stats = tryLstat(join(record ?? gitDir ?? '/nonexistent', 'index'));
  return [stats?.ino, stats?.size, stats?.mtimeMs, stats?.ctimeMs].join();
}

export async function readStaged(place: Place, commit: string | undefined): Promise<string[]> {
  if (!commit) return fields(await onHost(place, ['ls-files', '--stage', '-z']));
  const compare = ['diff-index', '--cached', '-z', '--no-renames', '--ignore-submodules=none', commit, '--'];
  const changes = [...(await onHost(place, compare)).matchAll(RAW_CHANGE)];
  const merged = changes.filter(([, , , , , status]) => status !== 'U');
  const unmerged = merged.length < changes.length ? await onHost(place, ['ls-files', '--unmerged', '-z']) : '';
  return [...merged.map(([, , mode, , id, , path]) => `${mode} ${id} 0\t${path}`), ...fields(unmerged)];
}

/** Gitlinks and removals have none. */
export function blobsOf(entries: string[]): string[] {
  return entries.flatMap((line) => /^1[02]\d+ (\w+)/.exec(line)?.[1] ?? []);
}

export async function pin({ folder, place }: Store, commits: string[]): Promise<void> {
  const input = commits.map((id) => `update ${pinsOf(folder)}${id} ${id}\n`).join('');
  if (input) await onHost(place, ['update-ref', '--stdin'], { input });
}
