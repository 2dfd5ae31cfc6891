import { closeSync, openSync, readSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { contains, peek } from '../../base/paths.ts';
import { follow, raw, resolveBytes, toBytes } from './bytes.ts';
import { mergeConfig } from './config-merge.ts';
import { type Content, fileBytes, readContent, type Snapshot, type Watched } from './scan.ts';

/** The folders that one task could write to, as byte strings. */
export interface Territory {
  worktree: string;
  gitDir?: string;
  record?: string;
  /** The records of the repository's other worktrees were within the guest's reach. */
  seesRecords: boolean;
}

export interface Change {
  path: string;
  /** From the baseline, if the path was there, else from the scan. */
  about: Omit<Watched, 'content'>;
  before?: Content;
  after?: Content;
}

/** What must stand at a path instead of what the task left. No content means nothing. */
export interface Repair {
  content?: Content;
  detail?: string;
}

function isGuarded(path: string | undefined, { worktree, gitDir, record, seesRecords }: Territory): boolean {
  if (path === undefined) return false;
  if (gitDir !== undefined && contains(`${gitDir}/worktrees`, path))
    return seesRecords || contains(record ?? '\0', path);
  return contains(worktree, path) || contains(gitDir ?? '\0', path);
}

function pointerTarget(pointer: string, content = readContent(pointer)): string | undefined {
  const text = fileBytes(content);
  return text?.startsWith('gitdir: ') ? follow(dirname(pointer), text.slice('gitdir: '.length)) : undefined;
}

/** Whether the worktree that this record belonged to is still there and still names it. */
function isClaimed(record: string, baseline: Snapshot): boolean {
  const pointer = follow(record, fileBytes(baseline[`${record}/gitdir`]?.content) ?? '\0');
  const text = pointer === undefined ? undefined : fileBytes(readContent(pointer));
  return text?.trimEnd().endsWith(`/worktrees/${basename(record)}`) ?? false;
}

/** Switching or renaming a branch is logged. Overwriting HEAD is not, and the user may switch while a task runs. */
function wasSwitched(gitDir: string, oldLogSize = 0): boolean {
  const log = `${gitDir}/logs/HEAD`;
  const stats = peek(raw(log));
  if (!stats?.isFile() || stats.size <= oldLogSize || resolveBytes(log) !== log) return false;
  const tail = Buffer.alloc(Math.min(stats.size - oldLogSize, 4096));
  const fd = openSync(raw(log), 'r');
  readSync(fd, tail, 0, tail.length, stats.size - tail.length);
  closeSync(fd);
  return /\t(checkout|commit|rebase|pull|Branch: renamed)[^\n]*\n$/.test(tail.toString('latin1'));
}

function isFineHead({ about, before, after }: Change, territory: Territory): boolean {
  if (!before) return after?.type === 'file';
  if (!/^(ref: refs\/\S+|[\da-f]{40}|[\da-f]{64})\n?$/.test(fileBytes(after) ?? '')) return false;
  const isMainCheckout = territory.record !== undefined && about.gitDir === territory.gitDir;
  return !isMainCheckout || wasSwitched(about.gitDir ?? '', about.logSize);
}

/** Whether a changed or new path may stay as the task left it. */
function isFine(change: Change, territory: Territory, baseline: Snapshot): boolean {
  const { path, about, before, after } = change;
  const folder = dirname(path);
  const text = fileBytes(after);
  switch (about.role) {
    case 'head':
      return isFineHead(change, territory);
    case 'pointer':
      return folder !== territory.worktree && isGuarded(pointerTarget(path, after), territory);
    case 'commondir':
      return basename(dirname(folder)) === 'worktrees' && text?.trimEnd() === '../..' && !isTopLevel(folder, territory);
    case 'backlink':
      return text !== undefined && (!before || !isClaimed(folder, baseline));
    case 'alternates':
      return (
        !before &&
        !isTopLevel(about.gitDir, territory) &&
        text?.split('\n').every((line) => line === '' || isGuarded(follow(dirname(folder), line), territory)) === true
      );
    case 'rebase':
      return text !== undefined && (/strategy$/i.test(path) ? /^[a-z-]*\n?$/.test(text) : withoutExec(text) === text);
    default:
      return false;
  }
}

function isTopLevel(gitDir: string | undefined, territory: Territory): boolean {
  return gitDir === territory.gitDir;
}

function withoutExec(todo: string): string {
  return todo.replace(/^[ \t\r]*(exec|x)[ \t][^\n]*/gm, '# A command was removed here by agor-sandbox.');
}

/** A task may delete a nested repository or a submodule. It may not delete parts of one that stays. */
function mustReturn({ path, about }: Change, territory: Territory, baseline: Snapshot): boolean {
  if (about.role === 'pointer')
    return dirname(path) === territory.worktree && peek(raw(territory.gitDir ?? '')) !== undefined;
  if (about.role === 'rebase' || about.role === 'oddity' || about.gitDir === undefined) return false;
  if (`${about.gitDir}/commondir` in baseline) return isClaimed(about.gitDir, baseline);
  return peek(raw(about.gitDir))?.isDirectory() ?? false;
}

async function judgeConfigFile(change: Change, territory: Territory, baseline: Snapshot, scratch: string) {
  const { about, before, after } = change;
  const newBytes = fileBytes(after);
  if (after?.type !== 'file' || newBytes === undefined || (before && before.type !== 'file'))
    return { content: before };
  const gitDir = about.gitDir ?? '';
  const isOwn = gitDir === territory.gitDir || `${territory.gitDir}/worktrees` === dirname(gitDir);
  const site = {
    isNew: !isOwn && !(`${gitDir}/HEAD` in baseline),
    mayWorkIn: (path: string) => !isOwn && contains(territory.worktree, follow(gitDir, toBytes(path)) ?? '\0'),
  };
  const merged = await mergeConfig(fileBytes(before) ?? '', newBytes, site, scratch);
  if (!merged) return undefined;
  const mode = before?.type === 'file' ? before.mode : 0o644;
  return { content: { ...after, bytes: merged.bytes, mode }, detail: merged.reverted.slice(0, 20).join(', ') };
}

/** The repair that a change needs, or undefined if it may stay. */
export async function judge(
  change: Change,
  territory: Territory,
  baseline: Snapshot,
  scratch: string,
): Promise<Repair | undefined> {
  const { path, about, before, after } = change;
  if (!after) return mustReturn(change, territory, baseline) ? { content: before } : undefined;
  if (about.role === 'config') return judgeConfigFile(change, territory, baseline, scratch);
  if (isFine(change, territory, baseline)) return undefined;
  if (about.role === 'rebase' && after.type === 'file' && /todo$/i.test(path)) {
    return { content: { ...after, bytes: withoutExec(after.bytes) } };
  }
  return { content: before };
}
