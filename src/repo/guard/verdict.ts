import { spawnSync } from 'node:child_process';
import { basename, dirname, resolve } from 'node:path';
import { contains, tryLstat } from '../../base/paths.ts';
import type { WritableFolders } from '../../model/workspace.ts';
import { git } from '../git.ts';
import { follow, raw, toBytes, toText } from './bytes.ts';
import type { Change } from './changes.ts';
import { type ConfigVerdict, judgeConfig } from './config.ts';
import { type Content, fileBytes, readContent, type Snapshot, type Watched } from './scan.ts';
import { reachOf } from './writable.ts';

/** A change that may not stay. */
export interface Plant extends Change {
  /** What must stand at the path instead. No content means nothing. */
  wanted?: Content;
  /** For a config file that git can read. */
  settings?: ConfigVerdict;
}

export interface Context {
  writable: WritableFolders;
  baseline: Snapshot;
  /** Verdicts on config files, from earlier commands. */
  remember?: <T>(key: string[], work: () => Promise<T>) => Promise<T>;
}

/** The hooks that git-lfs installs in any repository where it runs. */
const LFS_HOOK =
  /^#!\/bin\/sh\n(command -v git-lfs >\/dev\/null 2>&1 \|\| \{ (echo|printf) >&2( "[\w\s\\%'./,-]*")+; exit 2; \}\n)?git lfs [a-z-]+ "\$@"\n?$/;
const EXEC_LINE = /^[ \t\r]*(exec|x)[ \t][^\n]*/gm;

function isRecord(folder: string | undefined, { gitDir }: WritableFolders): folder is string {
  return folder !== undefined && dirname(folder) === `${gitDir}/worktrees`;
}

/** A git directory among the worktree's files, such as a test's fixture, and not a `.git` or a part of one. */
export function isLoose(gitDir: string | undefined, { worktree }: WritableFolders): gitDir is string {
  return gitDir !== undefined && contains(worktree, gitDir) && !/\/\.git(\/|$)/i.test(gitDir.slice(worktree.length));
}

/** Whether a worktree is where this text of a record's `gitdir` says, and names that record. */
function isClaimed(record: string, backlink: Content | undefined): boolean {
  const named = fileBytes(backlink) ?? '\0';
  // A relative path cannot be followed from a record that is gone.
  const pointer = follow(record, tryLstat(raw(record)) ? named : resolve(record, named));
  const text = pointer === undefined ? undefined : fileBytes(readContent(pointer));
  return text?.trimEnd().endsWith(`/worktrees/${basename(record)}`) ?? false;
}

function isFinePointer({ path, about: { target }, after }: Change, { writable, baseline }: Context): boolean {
  const named = /^gitdir: (.*)/.exec(fileBytes(after) ?? '')?.[1];
  if (named === undefined) return false;
  if (dirname(path) === writable.worktree)
    return (
      target !== undefined &&
      target === (writable.record ?? (contains(path, writable.gitDir ?? path) ? undefined : writable.gitDir))
    );
  if (target === undefined) {
    // One that leads nowhere is judged again when it does. No other part of a private git directory comes to the host.
    const parts = writable.isPrivate ? ['/modules', '/worktrees'] : [''];
    const tops = [writable.worktree, ...parts.map((part) => (writable.gitDir ?? '\0') + part)];
    return tops.some((top) => contains(top, resolve(dirname(path), named)));
  }
  if (isRecord(target, writable) && follow(target, fileBytes(readContent(`${target}/gitdir`)) ?? '\0') === path)
    return true;
  if (writable.isPrivate && contains(writable.gitDir ?? '\0', target)) return target.includes('/modules/');
  // The settings of a loose git directory may be tracked files that an earlier task committed.
  const entries = Object.values(baseline);
  const isOldAndLoose = entries.some(({ gitDir }) => isLoose(gitDir, writable) && contains(gitDir, target));
  return reachOf([writable])(target) && (!isOldAndLoose || entries.some((entry) => entry.target === target));
}

/** Git can reach deeper than a scan can. A folder down there matters only if it holds a repository. */
function holdsNoRepository(folder: string): boolean {
  const search = [toText(folder), '(', '-iname', '.git', '-o', '-iname', 'HEAD', ')', '-print', '-quit'];
  const { status, stdout } = spawnSync('find', search);
  return status === 0 && stdout.length === 0;
}

/** Whether a changed or new path may stay as it is. */
async function isFine(change: Change, context: Context): Promise<boolean> {
  const { path, about, before, after } = change;
  const { writable } = context;
  const [folder, text] = [dirname(path), fileBytes(after)];
  const isOwn = about.gitDir === writable.gitDir || isRecord(about.gitDir, writable);
  switch (about.role) {
    case 'head':
      // Any HEAD is the user's work. Without one, git would look for another repository.
      return text !== undefined && (!isOwn || !before || /^(ref: refs\/[^\n]+|[\da-f]{40,64})\s*$/.test(text));
    case 'table':
      return tryLstat(raw(path))?.isFile() === true;
    case 'index':
      return (
        !isNeighbours(about.gitDir, writable) ||
        (await git(['--git-dir', toText(folder), 'ls-files', '--', '.none'])).code === 0
      );
    case 'hook':
      return LFS_HOOK.test(text ?? '');
    case 'pointer':
      return isFinePointer(change, context);
    case 'commondir':
      return basename(dirname(folder)) === 'worktrees' && text?.trimEnd() === '../..' && folder !== writable.gitDir;
    case 'backlink':
      return (
        text !== undefined &&
        !(isClaimed(folder, before) && follow(folder, text) !== follow(folder, fileBytes(before) ?? ''))
      );
    case 'alternates': {
      const isGuarded = (line: string) => line === '' || reachOf([writable])(follow(dirname(folder), line) ?? '');
      return !isOwn && text?.split('\n').every(isGuarded) === true;
    }
    case 'rebase':
      return text !== undefined && (/strategy$/i.test(path) ? /^[a-z-]*\n?$/.test(text) : withoutExec(change) === text);
    case 'deep':
      return holdsNoRepository(path);
    default:
      return false;
  }
}

/** The git directory of one of the repository's other worktrees. */
function isNeighbours(gitDir: string | undefined, writable: WritableFolders): boolean {
  const own = [writable.record ?? writable.gitDir, ...(writable.nested ?? [])];
  return !own.includes(gitDir) && (gitDir === writable.gitDir || isRecord(gitDir, writable));
}

function withoutExec({ before, after }: Change): string {
  const usersOwn: string[] = fileBytes(before)?.match(EXEC_LINE) ?? [];
  return (fileBytes(after) ?? '').replace(EXEC_LINE, (line) => (usersOwn.includes(line) ? line : `# ${line.trim()}`));
}

/** A task may delete a nested repository, and the host a worktree. The rest of the repository stays whole. */
function mustReturn({ path, about: { role, gitDir } }: Change, { writable, baseline }: Context): boolean {
  if (role === 'pointer')
    return dirname(path) === writable.worktree && tryLstat(raw(writable.gitDir ?? '')) !== undefined;
  if (role === 'index' && !isNeighbours(gitDir, writable)) return false;
  // Git itself replaces tables, but never takes their list away. That is judged last, by its name.
  if (role === 'table' && tryLstat(raw(`${gitDir}/reftable/tables.list`))) return false;
  if (isRecord(gitDir, writable)) return isClaimed(gitDir, baseline[`${gitDir}/gitdir`]?.content);
  return gitDir !== undefined && gitDir === writable.gitDir && tryLstat(raw(gitDir)) !== undefined;
}

/** The user's own nested repository has moved, and this file with it. */
function hasMoved({ path, about, after }: Change, { writable, baseline }: Context): boolean {
  const name = path.slice(about.gitDir?.length);
  const isSource = ([old, { gitDir, content }]: [string, Watched]) =>
    old === gitDir + name &&
    !isLoose(gitDir, writable) &&
    fileBytes(content) === fileBytes(after) &&
    !tryLstat(raw(gitDir ?? ''));
  return after?.type === 'file' && !contains(writable.gitDir ?? '\0', path) && Object.entries(baseline).some(isSource);
}

async function judgeConfigFile(change: Change, { writable, remember }: Context): Promise<Plant | undefined> {
  const { path, about, before, after } = change;
  const { gitDir = '' } = about;
  const [oldBytes, newBytes] = [before ? fileBytes(before) : '', fileBytes(after)];
  if (oldBytes === undefined || newBytes === undefined) return { ...change, wanted: before };
  const isGuarded = (key: string, named: string) => {
    const place = follow(key === 'url' ? dirname(gitDir) : gitDir, toBytes(named)) ?? '\0';
    return contains(writable.worktree, place) || (key === 'url' && place === writable.gitDir);
  };
  const isOwn = gitDir === writable.gitDir || isRecord(gitDir, writable);
  const work = () =>
    judgeConfig(oldBytes, newBytes, { isOwn, isOfWorkspace: gitDir === `${writable.worktree}/.git`, isGuarded });
  const settings = await (remember ? remember([path, oldBytes, newBytes], work) : work());
  return settings?.planted.length === 0 ? undefined : { ...change, wanted: before, settings };
}

/** Undefined if the change may stay. */
export async function judge(change: Change, context: Context): Promise<Plant | undefined> {
  const { path, about, before, after } = change;
  if (!after) return mustReturn(change, context) ? { ...change, wanted: before } : undefined;
  if (!before && (about.role === 'config' || about.role === 'hook') && hasMoved(change, context)) return undefined;
  if (about.role === 'config') return judgeConfigFile(change, context);
  if (await isFine(change, context)) return undefined;
  if (about.role === 'rebase' && after.type === 'file' && /todo$/i.test(path)) {
    return { ...change, wanted: { ...after, bytes: withoutExec(change) } };
  }
  const isRedirected = about.role === 'pointer' && fileBytes(before) === fileBytes(after);
  if (isRedirected && dirname(path) === context.writable.worktree) return undefined;
  return { ...change, wanted: isRedirected ? undefined : before };
}
