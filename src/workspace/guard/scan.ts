import { chmodSync, type Dirent, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { errorCode } from '../../base/failure.ts';
import { peek } from '../../base/paths.ts';
import { raw } from './bytes.ts';

/** Why a path matters to host git. */
export type Role =
  | 'config'
  | 'hook'
  /** A `.git` that is not a folder. */
  | 'pointer'
  | 'commondir'
  /** A worktree record's `gitdir` file. */
  | 'backlink'
  | 'head'
  | 'alternates'
  /** A remote defined the old way, by a file. */
  | 'remote'
  /** An unfinished rebase's instructions, which can name commands. */
  | 'rebase'
  /** A link or pipe inside a git directory, which host git would write through, or a folder that cannot be read. */
  | 'oddity';

export type Content =
  | { type: 'file'; bytes: string; mode: number }
  | { type: 'link'; target: string }
  /** Nothing that can be put back. */
  | { type: 'other'; stamp: string };

export interface Watched {
  role: Role;
  /** The git directory that gives the path its role. */
  gitDir?: string;
  content: Content;
  /** For a HEAD: the size of its reflog. */
  logSize?: number;
}

export type Snapshot = Record<string, Watched>;

export interface Scope {
  root: string;
  /** The git directory that `root` is, or lies in. */
  gitDir?: string;
  /** A folder that another scope covers, or that the guest cannot see. */
  skip?: string;
}

const LARGEST_KEPT = 8 * 1024 * 1024;
/** Leaves room below PATH_MAX for one more name. Git can reach deeper, by relative paths, than a scan can. */
const LONGEST_PATH = (process.platform === 'linux' ? 4096 : 1024) - 260;

const ROLES: [RegExp, Role][] = [
  [/^config(\.worktree)?$/, 'config'],
  [/^hooks\/.*(?<!\.sample)$/s, 'hook'],
  [/^commondir$/, 'commondir'],
  [/^gitdir$/, 'backlink'],
  [/^head$/, 'head'],
  [/^objects\/info\/(http-)?alternates$/, 'alternates'],
  [/^(remotes|branches)\//, 'remote'],
  [/^rebase-merge\/(git-rebase-todo|strategy)$/, 'rebase'],
];

/** A task owns what it makes, and can take away read permission to hide it. Git needs only search permission. */
function unlocking<T>(path: string, read: (path: Buffer) => T): T {
  try {
    return read(raw(path));
  } catch (error) {
    const stats = peek(raw(path));
    if (errorCode(error) !== 'EACCES' || !stats) throw error;
    chmodSync(raw(path), stats.mode | (stats.isDirectory() ? 0o500 : 0o400));
    return read(raw(path));
  }
}

export function readContent(path: string): Content | undefined {
  const stats = peek(raw(path));
  if (!stats) return undefined;
  try {
    if (stats.isSymbolicLink()) return { type: 'link', target: readlinkSync(raw(path), 'latin1') };
    if (stats.isFile() && stats.size <= LARGEST_KEPT) {
      return { type: 'file', bytes: unlocking(path, (file) => readFileSync(file, 'latin1')), mode: stats.mode & 0o777 };
    }
  } catch {
    // Known by its stamp alone.
  }
  return { type: 'other', stamp: `${stats.ino}:${stats.size}:${stats.mtimeMs}:${stats.ctimeMs}` };
}

export function fileBytes(content: Content | undefined): string | undefined {
  return content?.type === 'file' ? content.bytes : undefined;
}

/** Names are compared in lower case, as git finds them on macOS. */
function looksLikeGitDir(folder: string, entries: Dirent[]): boolean {
  if (folder.toLowerCase().endsWith('/.git')) return true;
  if (!entries.some((entry) => entry.name.length === 4 && /^head$/i.test(entry.name) && !entry.isDirectory()))
    return false;
  const names = new Set(entries.map((entry) => entry.name.toLowerCase()));
  return names.has('commondir') || (names.has('objects') && names.has('refs'));
}

/** Every enclosing git directory is asked, since a task can make `hooks/` itself look like one. */
function classify(path: string, entry: Dirent, gitDirs: string[]): Omit<Watched, 'content'> | undefined {
  if (entry.name.length === 4 && entry.name.toLowerCase() === '.git' && !entry.isDirectory())
    return { role: 'pointer' };
  for (const gitDir of gitDirs) {
    const inside = path.slice(gitDir.length + 1).toLowerCase();
    const role = ROLES.find(([pattern]) => pattern.test(inside))?.[1];
    if (role && !(entry.isDirectory() && (role === 'hook' || role === 'remote'))) return { role, gitDir };
  }
  const ordinary = entry.isFile() || entry.isDirectory();
  return gitDirs.length === 0 || ordinary ? undefined : { role: 'oddity', gitDir: gitDirs.at(-1) };
}

function list(folder: string): Dirent[] | undefined {
  if (folder.length > LONGEST_PATH) return undefined;
  try {
    // Listing "folder/." also needs search permission, without which the entries could not be looked at.
    return unlocking(folder, () => readdirSync(raw(`${folder}/.`), { withFileTypes: true, encoding: 'latin1' }));
  } catch (error) {
    return errorCode(error) === 'ENOENT' ? [] : undefined;
  }
}

/** Finds all git metadata below a root, in nested and bare repositories too. It follows no link. */
export function scan({ root, gitDir, skip }: Scope): Snapshot {
  const found: Snapshot = {};
  const watch = (path: string, about: Omit<Watched, 'content'>) => {
    const content = readContent(path);
    const logSize = about.role === 'head' ? peek(raw(`${about.gitDir}/logs/HEAD`))?.size : undefined;
    if (content) found[path] = { ...about, content, logSize };
  };
  const walk = (folder: string, enclosing: string[]) => {
    const entries = list(folder);
    if (!entries) {
      if (folder !== root) watch(folder, { role: 'oddity' });
      return;
    }
    const gitDirs = folder !== gitDir && looksLikeGitDir(folder, entries) ? [...enclosing, folder] : enclosing;
    for (const entry of entries) {
      const path = `${folder}/${entry.name}`;
      const about = classify(path, entry, gitDirs);
      if (about) watch(path, about);
      else if (entry.isDirectory() && path !== skip) walk(path, gitDirs);
    }
  };
  if (peek(raw(root))?.isDirectory()) walk(root, gitDir === undefined ? [] : [gitDir]);
  return found;
}
