import { readlinkSync } from 'node:fs';
import { join, relative } from 'node:path';
import { tryLstat } from '../../base/paths.ts';
import { raw } from '../guard/bytes.ts';
import { asLines, type Checkout, isEnding, linesOf, type Repo } from './repo.ts';
import { entriesBelow, readFile, readString, removeFile, writeFile } from './untrusted.ts';

/* The host's hooks and the like. The guest may change its copies, and they stay so until the host changes its own. */

const SHARED = ['hooks', 'info/exclude', 'info/attributes', 'info/grafts', 'git-crypt'];
const OF_A_WORKTREE = ['config.worktree', 'git-crypt'];

function stampsOf({ host }: Repo, checkouts: Checkout[]): Map<string, string> {
  const tops = [
    ...SHARED.map((name) => join(host, name)),
    ...checkouts.flatMap((each) => OF_A_WORKTREE.map((name) => join(each.host, name))),
  ];
  const paths = tops.flatMap((top) => (tryLstat(top)?.isDirectory() ? entriesBelow(top).map(({ path }) => path) : top));
  return new Map(
    paths.flatMap((path): [string, string][] => {
      const stats = path.endsWith('.sample') ? undefined : tryLstat(path);
      return stats && !stats.isDirectory()
        ? [[relative(host, path), `${stats.size}:${stats.mtimeMs}:${stats.mode}`]]
        : [];
    }),
  );
}

function copy({ host, guest }: Repo, path: string): void {
  const file = readFile(join(host, path));
  if (file) writeFile(join(guest, path), { bytes: file.bytes, mode: Number(file.stats.mode) & 0o777 });
  else if (tryLstat(join(host, path))?.isSymbolicLink())
    writeFile(join(guest, path), { target: readlinkSync(join(host, path)) });
}

/** A task's lines are added to the host's, and none is taken away. */
function addExcludes({ host, guest }: Repo): void {
  const file = join(host, 'info/exclude');
  const had = readString(file, 'latin1') ?? '';
  const known = new Set(linesOf(had));
  const added = linesOf(readString(join(guest, 'info/exclude'), 'latin1')).filter((line) => !known.has(line));
  if (added.length > 0 && !tryLstat(file)?.isSymbolicLink())
    writeFile(file, raw(had.replace(/(?<=[^\n])$/, '\n') + asLines(added)));
}

export function carryCopiedFiles(repo: Repo, checkouts: Checkout[]): void {
  const { state, guest } = repo;
  const stamps = stampsOf(repo, checkouts);
  for (const path of Object.keys(state.copied).filter((each) => !stamps.has(each))) removeFile(join(guest, path));
  for (const [path, stamp] of stamps) {
    if (stamp !== state.copied[path] || (repo.stage === 'fill' && !tryLstat(join(guest, path)))) copy(repo, path);
  }
  state.copied = Object.fromEntries(stamps);
  if (isEnding(repo)) addExcludes(repo);
}
