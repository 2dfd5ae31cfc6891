import { basename, dirname, join, resolve } from 'node:path';
import { contains, expandPath, linksAlong, realPath, tryLstat } from '../base/paths.ts';
import type { Workspace } from '../model/workspace.ts';
import type { Settings } from '../settings/settings.ts';
import { git, parseRemote, type Remote } from './git.ts';
import { resolveSshOrigin } from './ssh-origin.ts';

export type Entry = [key: string, value: string];

/** How the host's git is set up for one workspace. */
export interface HostGit {
  /** What the guest cannot see for itself: system and global settings, and files of the host that the repository includes. */
  user: Entry[];
  repository: Entry[];
  /** The files of the host that these settings name, or that git reads without them. */
  files: Record<string, string[]>;
  /** Those settings that name a file in the workspace, which the guest reads for itself. */
  inPlace: Entry[];
  /** Set only under `--allow origin`. */
  origin?: Remote;
  /** The same, whatever is allowed. */
  remote?: Remote;
}

/** A setting that a live task has changed, with its values before that. */
export type Planted = [key: string, before: string[], ...unknown[]];

/** In the order in which git reads them, so the last value counts. */
export function allEntries({ user, repository }: Pick<HostGit, 'user' | 'repository'>): Entry[] {
  return [...user, ...repository];
}

export function lastValue(entries: Entry[], key: string): string | undefined {
  return entries.findLast(([name]) => name === key)?.[1];
}

/** A user's name that is this long is a token. Unlike the redactor's pattern, this takes a password of any length. */
export function holdsLogin([key, value]: Entry): boolean {
  if (key.endsWith('.extraheader')) return /^authorization:/i.test(value);
  return /https?:\/\/([^\s/@:]*:[^\s/@]+|[\w-]{26,})@/i.test(`${key} ${value}`);
}

/** A task can turn any path in its own folders to any file of the host. */
export function isInWorkspace(path: string, workspace: Workspace | undefined): boolean {
  const places = [realPath(path), ...linksAlong(path).map((link) => link.path)];
  return [workspace?.worktree, workspace?.gitDir].some((top) => top && places.some((place) => contains(top, place)));
}

async function readEntries(workspace: Workspace | undefined, planted: Planted[]) {
  const folder = workspace?.worktree ?? '/';
  const list = ['-c', 'safe.directory=*', 'config', '--list', '-z', '--show-scope', '--show-origin'];
  const rows = (await git(list, folder)).stdout.matchAll(/([^\0]*)\0([^\0]*)\0([^\0\n]*)(?:\n([^\0]*))?\0/g);
  const mayInclude = !planted.some(([key]) => key.startsWith('include'));
  const user: Entry[] = [];
  const repository: Entry[] = [];
  for (const [, scope, source = '', key = '', value = 'true'] of rows) {
    if (scope === 'system' || scope === 'global') user.push([key, value]);
    if ((scope !== 'local' && scope !== 'worktree') || planted.some(([name]) => name === key)) continue;
    const named = resolve(folder, source.replace(/^file:/, ''));
    const file = join(realPath(dirname(named)), basename(named));
    // A file that is included from the worktree is any task's to write.
    if (workspace?.gitDir && contains(workspace.gitDir, file) && /\/config(\.worktree)?$/.test(file))
      repository.push([key, value]);
    else if (mayInclude && !isInWorkspace(named, workspace)) user.push([key, value]);
  }
  return {
    user,
    repository: [...repository, ...planted.flatMap(([key, before]) => before.map((value): Entry => [key, value]))],
  };
}

async function originOf(config: Entry[], home: string): Promise<Remote | undefined> {
  const written = parseRemote(lastValue(config, 'remote.origin.url') ?? '');
  if (written?.protocol !== 'ssh') return written;
  return resolveSshOrigin(written, config, home);
}

export async function readHostGit(
  workspace: Workspace | undefined,
  settings: Settings,
  planted: Planted[] = [],
): Promise<HostGit> {
  const { user, repository } = await readEntries(workspace, planted);
  const all = allEntries({ user, repository });
  const own = join(process.env.XDG_CONFIG_HOME || join(settings.home, '.config'), 'git');
  const inPlace: Entry[] = [];
  const fileOf = (key: string, fallback?: string, ...before: string[]) => {
    const named = lastValue(all, key) ?? fallback;
    const path = named ? expandPath(named, settings.home, workspace?.worktree ?? '/') : undefined;
    if (path !== undefined && isInWorkspace(path, workspace)) {
      inPlace.push([key, path]);
      return {};
    }
    const found = [...before, ...(path ? [path] : [])].filter((file) => tryLstat(realPath(file))?.isFile());
    return found.length > 0 ? { [key]: found } : {};
  };
  const remote = workspace?.gitDir ? await originOf(all, settings.home) : undefined;
  return {
    user,
    repository,
    inPlace,
    files: {
      ...fileOf('core.excludesfile', join(own, 'ignore')),
      ...fileOf('core.attributesfile', join(own, 'attributes'), '/etc/gitattributes'),
      ...fileOf('commit.template'),
    },
    origin: settings.allow.includes('origin') ? remote : undefined,
    remote,
  };
}
