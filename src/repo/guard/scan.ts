import { chmodSync, type Dirent, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { dirname } from 'node:path';
import { errorCode } from '../../base/failure.ts';
import { tryLstat } from '../../base/paths.ts';
import { follow, raw } from './bytes.ts';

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
  /** A part of a worktree record's reftable, which holds its HEAD in a repository of that format. */
  | 'table'
  | 'index'
  | 'alternates'
  /** A remote defined the old way, by a file. */
  | 'remote'
  /** An unfinished rebase's instructions, which can name commands. */
  | 'rebase'
  /** A link or pipe inside a git directory, which host git would write through. */
  | 'oddity'
  /** A folder whose path is too long to scan. */
  | 'deep';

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
  /** Where a pointer leads. */
  target?: string;
}

export type Snapshot = Record<string, Watched>;

export interface Scope {
  root: string;
  /** The git directory that `root` is, or lies in. */
  gitDir?: string;
  /** A folder that another scope covers, or that the guest cannot see. */
  skip?: string;
  /** Leaves out the folders of loose objects. Git only ever renames files into them. */
  skipsObjects?: boolean;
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
  [/^index$/, 'index'],
  [/^objects\/info\/(http-)?alternates$/, 'alternates'],
  [/^(remotes|branches)\//, 'remote'],
  [/^rebase-merge\/(git-rebase-todo|strategy)$/, 'rebase'],
];

const TABLE = /^(.*\/worktrees\/[^/]+)\/reftable\/(tables\.list|[^/]+\.(ref|log))$/s;

/**
 * A task owns what it makes, and can take away read permission to hide it, since git needs only search permission.
 * So the permission is given for as long as `read` takes. Undefined if that is not ours to give.
 */
function whileReadable<T>(path: string, read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    const stats = tryLstat(raw(path));
    if (errorCode(error) !== 'EACCES' || !stats || stats.uid !== process.getuid?.()) return undefined;
    chmodSync(raw(path), stats.mode | (stats.isDirectory() ? 0o500 : 0o400));
    try {
      return read();
    } finally {
      chmodSync(raw(path), stats.mode);
    }
  }
}

export function readContent(path: string, role?: Role): Content | undefined {
  const stats = tryLstat(raw(path));
  if (!stats) return undefined;
  if (stats.isSymbolicLink()) return { type: 'link', target: readlinkSync(raw(path), 'latin1') };
  const isKept = stats.isFile() && stats.size <= LARGEST_KEPT && role !== 'index';
  const bytes = isKept ? whileReadable(path, () => readFileSync(raw(path), 'latin1')) : undefined;
  if (bytes !== undefined) return { type: 'file', bytes, mode: stats.mode & 0o777 };
  return { type: 'other', stamp: `${stats.ino}:${stats.size}:${stats.mtimeMs}:${stats.ctimeMs}` };
}

export function pointerTarget(pointer: string, content = readContent(pointer)): string | undefined {
  const text = fileBytes(content);
  return text?.startsWith('gitdir: ') ? follow(dirname(pointer), text.slice('gitdir: '.length)) : undefined;
}

export function fileBytes(content: Content | undefined): string | undefined {
  return content?.type === 'file' ? content.bytes : undefined;
}

/** Names are compared in lower case, as git finds them on macOS. */
function looksLikeGitDir(folder: string, entries: Dirent[], enclosing: string[]): boolean {
  if (folder.toLowerCase().endsWith('/.git') || dirname(folder) === `${enclosing.at(-1)}/worktrees`) return true;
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
    const isOther = role === 'index' ? !entry.isFile() : entry.isDirectory() && (role === 'hook' || role === 'remote');
    if (role && !isOther) return { role, gitDir };
  }
  const record = gitDirs.length > 0 && entry.isFile() ? TABLE.exec(path)?.[1] : undefined;
  if (record !== undefined) return { role: 'table', gitDir: record };
  const ordinary = entry.isFile() || entry.isDirectory() || entry.isSocket();
  return gitDirs.length === 0 || ordinary ? undefined : { role: 'oddity', gitDir: gitDirs.at(-1) };
}

/** Finds all git metadata at or below a root, in nested and bare repositories too. It follows no link. */
export function scan({ root, gitDir, skip, skipsObjects }: Scope): Snapshot {
  const found: Snapshot = {};
  const watch = (path: string, about: Omit<Watched, 'content'>) => {
    const content = readContent(path, about.role);
    if (content)
      found[path] = { ...about, content, target: about.role === 'pointer' ? pointerTarget(path, content) : undefined };
  };
  const visit = (folder: string, enclosing: string[]) => {
    // Listing "folder/." also needs search permission, without which the entries could not be looked at.
    const entries = readdirSync(raw(`${folder}/.`), { withFileTypes: true, encoding: 'latin1' });
    const gitDirs =
      folder !== gitDir && looksLikeGitDir(folder, entries, enclosing) ? [...enclosing, folder] : enclosing;
    const holdsObjects =
      skipsObjects && gitDirs.some((each) => [`${each}/objects`, `${each}/lfs/objects`].includes(folder));
    for (const entry of entries) {
      const path = `${folder}/${entry.name}`;
      const about = classify(path, entry, gitDirs);
      if (about) watch(path, about);
      else if (entry.isDirectory() && path !== skip && !(holdsObjects && entry.name.length === 2)) walk(path, gitDirs);
    }
  };
  const walk = (folder: string, enclosing: string[]) => {
    if (folder.length > LONGEST_PATH) watch(folder, { role: 'deep' });
    else whileReadable(folder, () => visit(folder, enclosing));
  };
  if (tryLstat(raw(root))?.isDirectory()) walk(root, gitDir === undefined ? [] : [gitDir]);
  else if (root.endsWith('/.git')) watch(root, { role: 'pointer' });
  return found;
}
