import { readFileSync } from 'node:fs';
import { bareGit } from '../git.ts';
import { raw } from '../guard/bytes.ts';
import { gitOutput, type Repo } from './repo.ts';

/*
 * The entries of a copy of an index, which git reads and changes in the staging repository. An entry is a line of
 * "git ls-files -s -v", in bytes. Its tag is N for one that "git add -N" made.
 */

/** The entries that each changed path has now: none if it is gone, and several in a conflict. */
export type IndexChanges = Map<string, string[]>;

const EMPTY_BLOB =
  / (e69de29bb2d1d6434b8b29ae775ad8c2e48c5391|473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813) /;
const INTENT_TO_ADD = 0x2000_0000;

export function pathOf(entry: string): string {
  return entry.slice(entry.indexOf('\t') + 1);
}

export function fieldsOf(entry: string): { tag: string; mode: string; id: string } {
  const [tag = '', mode = '', id = ''] = entry.split(' ', 3);
  return { tag, mode, id };
}

export async function listEntries({ staging }: Repo, file: string): Promise<string[]> {
  const options = { env: { GIT_INDEX_FILE: file }, encoding: 'latin1' as const };
  const listed = await gitOutput(staging, ['ls-files', '-s', '-v', '-z'], options);
  // Only the flags tell an intent to add from an empty file, and version 2 of the format has no room for that one.
  if (!EMPTY_BLOB.test(listed) || readFileSync(file).readUInt32BE(4) < 3) return listed.split('\0').slice(0, -1);
  const detailed = await gitOutput(staging, ['ls-files', '-s', '-v', '-z', '--debug'], options);
  return [...detailed.matchAll(/([^\0]*)\0[^\0]*?\tflags: (\w+)\n/g)].map(([, entry = '', flags = '']) =>
    Number.parseInt(flags, 16) & INTENT_TO_ADD ? `N${entry.slice(1)}` : entry,
  );
}

export function changesBetween(before: string[], after: string[]): IndexChanges {
  const unmatched = new Set(before);
  const added = after.filter((entry) => !unmatched.delete(entry));
  const changes: IndexChanges = new Map([...added, ...unmatched].map((entry) => [pathOf(entry), []]));
  if (changes.size > 0) for (const entry of after) changes.get(pathOf(entry))?.push(entry);
  return changes;
}

export function withChanges(entries: string[], changes: IndexChanges): string[] {
  if (changes.size === 0) return entries;
  return [...entries.filter((entry) => !changes.has(pathOf(entry))), ...[...changes.values()].flat()];
}

/** Git itself refuses a path such as `../x`. */
export async function changeEntries(repo: Repo, file: string, worktree: string, changes: IndexChanges, noId: string) {
  const env = { GIT_INDEX_FILE: file, GIT_WORK_TREE: worktree, GIT_LITERAL_PATHSPECS: '1' };
  const given = (lines: string[]) => ({ env, cwd: worktree, input: raw(lines.map((line) => `${line}\0`).join('')) });
  const entries = [...changes.values()].flat();
  const tagged = (tags: string) => entries.filter((entry) => tags.includes(entry.charAt(0)));
  const cleared = [...changes].filter(([, now]) => now.length !== 1 || !now[0]?.startsWith('H'));
  const lines = [...cleared.map(([path]) => `0 ${noId}\t${path}`), ...tagged('HhSsMm').map((entry) => entry.slice(2))];
  await gitOutput(repo.staging, ['update-index', '-z', '--index-info'], given(lines));
  const flags: [tags: string, args: string[]][] = [
    ['Ss', ['update-index', '--skip-worktree', '-z', '--stdin']],
    ['hs', ['update-index', '--assume-unchanged', '-z', '--stdin']],
    ['N', ['add', '--intent-to-add', '--force', '--pathspec-from-file=-', '--pathspec-file-nul']],
  ];
  for (const [tags, args] of flags) {
    if (tagged(tags).length > 0) await bareGit(repo.staging, args, given(tagged(tags).map(pathOf)));
  }
  // "git merge --abort" refuses an entry that lacks its file's times.
  const refresh = ['update-index', '-q', '--unmerged', '--ignore-submodules', '--ignore-missing', '--refresh'];
  if (entries.length > 0) await bareGit(repo.staging, refresh, { env, cwd: worktree });
}
