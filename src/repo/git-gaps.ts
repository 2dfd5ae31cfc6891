import { existsSync, readlinkSync } from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { listDir } from '../base/files.ts';
import { contains, expandPath, isDirectory, realPath, tryLstat } from '../base/paths.ts';
import { quoteWord } from '../base/shell.ts';
import type { Workspace } from '../model/workspace.ts';
import { isShown } from '../settings/paths.ts';
import type { Settings } from '../settings/settings.ts';
import { missingLfsStorage, usesLfs } from './guest-git.ts';
import { type HostGit, isInWorkspace, lastValue } from './host-git.ts';

/* What a repository keeps outside its own folders. Git passes over it in silence when it is missing. */

/** No mount is ever advised for a path that a task's files lead to. */
function isMissing(path: string, workspace: Workspace, settings: Settings): boolean {
  return existsSync(path) && !contains('/usr', path) && !isShown(path, settings) && !isInWorkspace(path, workspace);
}

function linkWarning(link: string, workspace: Workspace, settings: Settings): string | undefined {
  const target = resolve(realPath(dirname(link)), readlinkSync(link));
  if (!isMissing(target, workspace, settings)) return undefined;
  // A hook often needs the files beside it, but a home folder cannot be mounted.
  const needsFolder = basename(dirname(link)) === 'hooks' && !contains(dirname(target), settings.home);
  const mount = quoteWord(needsFolder ? dirname(target) : target);
  return `git in the sandbox ignores ${link}, because it is a link to ${target}. Add --mount ${mount}:ro.`;
}

function hooksWarning({ repository }: HostGit, workspace: Workspace, settings: Settings): string | undefined {
  const named = lastValue(repository, 'core.hookspath') ?? '';
  const hooks = expandPath(named, settings.home, workspace.worktree);
  if (!isDirectory(hooks) || !isMissing(hooks, workspace, settings)) return undefined;
  const fix = named.startsWith('~/')
    ? `--home ${quoteWord(relative(settings.home, hooks))}`
    : `--mount ${quoteWord(hooks)}:ro`;
  return `the repository's git hooks in ${hooks} do not run in the sandbox. Add ${fix}.`;
}

function lfsWarning(git: HostGit, workspace: Workspace, settings: Settings): string | undefined {
  const storage = missingLfsStorage(git, workspace, settings);
  if (!storage || !usesLfs(workspace)) return undefined;
  const what = `the sandbox lacks lfs.storage, so it keeps new LFS files in ${workspace.gitDir}/lfs/objects, where your git does not look.`;
  return `${what} Add --mount ${quoteWord(storage)}, and copy that objects folder into it.`;
}

export function gitGaps(git: HostGit, workspace: Workspace, settings: Settings): string[] {
  const { gitDir } = workspace;
  if (!gitDir) return [];
  const folder = join(gitDir, 'hooks');
  const hooks = isDirectory(folder) ? listDir(folder).map((name) => `hooks/${name}`) : [];
  const read = ['info/exclude', 'info/attributes', 'hooks', ...hooks].map((name) => join(gitDir, name));
  const links = read.filter((path) => tryLstat(path)?.isSymbolicLink());
  return [
    ...links.map((link) => linkWarning(link, workspace, settings)),
    hooksWarning(git, workspace, settings),
    lfsWarning(git, workspace, settings),
  ].filter((warning) => warning !== undefined);
}
