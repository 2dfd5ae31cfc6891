import { bareGit, git } from '../git.ts';
import { raw } from '../guard/bytes.ts';
import { gitOutput, type Repo } from './repo.ts';

/*
 * The entries of a copy of an index, which git reads and changes in the staging repository. An entry is its file's size
 * and a line of "git ls-files -s -v", in bytes. Its tag is N for one that "git add -N" made.
 */

/** The entries that each changed path has now: none if it is gone, and several in a conflict. */
export type IndexChanges = Map<string, string[]>;

const INTENT_TO_ADD = 0x2000_0000;

export function pathOf(entry: string): string {
  return entry.slice(entry.indexOf('\t') + 1);
}

export function fieldsOf(entry: string): { size: string; tag: string; mode: string; id: string } {
  const [size = '', tag = '', mode = '', id = ''] = entry.split(' ', 4);
  return { size, tag, mode, id };
}

/** For comparing what is staged. */
export function withoutSizes(entries: string[] = []): string {
  return entries.map((entry) => entry.slice(entry.indexOf(' '))).join('\0');
}

export async function listEntries({ staging }: Repo, file: string): Promise<string[]> {
  const options = { env: { GIT_INDEX_FILE: file }, encoding: 'latin1' as const };
  const listed = await gitOutput(staging, ['ls-files', '-s', '-v', '-z', '--debug'], options);
  return Array.from(
    listed.matchAll(/(.)([^\0]*)\0(?:.*\n){4} {2}size: (\d+)\tflags: (\w+)\n/gy),
    ([, tag, rest, size, flags = '']) => {
      return `${size} ${Number.parseInt(flags, 16) & INTENT_TO_ADD ? 'N' : tag}${rest}`;
    },
  );
}

function byPath(entries: string[], paths: Iterable<string>): IndexChanges {
  const found: IndexChanges = new Map(Array.from(paths, (path) => [path, []]));
  if (found.size > 0) for (const entry of entries) found.get(pathOf(entry))?.push(entry);
  return found;
}

/**
 * A path is `resized` if the same content is staged from a file of another size, as after "git lfs pull". Git would
 * take that file for changed. A size of 0 says nothing.
 */
export function changesBetween(before: string[], after: string[]): { staged: IndexChanges; resized: IndexChanges } {
  const unmatched = new Set(before);
  const paths = [...after.filter((entry) => !unmatched.delete(entry)), ...unmatched].map(pathOf);
  const old = byPath(before, paths);
  const all = [...byPath(after, paths)];
  const isSame = ([path, now]: [string, string[]]) => withoutSizes(old.get(path)) === withoutSizes(now);
  return {
    staged: new Map(all.filter((change) => !isSame(change))),
    resized: new Map(all.filter((change) => isSame(change) && !change[1][0]?.startsWith('0 '))),
  };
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
  const tagged = (tags: string) => entries.filter((entry) => tags.includes(fieldsOf(entry).tag));
  const cleared = [...changes].filter(([, now]) => now.length !== 1 || fieldsOf(now[0] ?? '').tag !== 'H');
  const lines = [
    ...cleared.map(([path]) => `0 ${noId}\t${path}`),
    ...tagged('HhSsMm').map((entry) => entry.replace(/^\d+ . /, '')),
  ];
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
  if (entries.length === 0) return;
  const { stdout: lineEnds } = await git(['--git-dir', repo.host, '--work-tree', '/', 'config', 'core.autocrlf']);
  await bareGit(repo.staging, ['-c', `core.autocrlf=${lineEnds.trim()}`, ...refresh], { env, cwd: worktree });
}
