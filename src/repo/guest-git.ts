import { isAbsolute, join } from 'node:path';
import { readText } from '../base/files.ts';
import { expandPath, tryLstat } from '../base/paths.ts';
import { isBound } from '../model/secrets.ts';
import type { Workspace } from '../model/workspace.ts';
import { formatHostPort } from '../net/hosts.ts';
import type { HomeFile } from '../protocol/job.ts';
import { isShown } from '../settings/paths.ts';
import type { Settings } from '../settings/settings.ts';
import { originAddress, type Remote } from './git.ts';
import { belongsToGit, isPreference, renderConfig } from './git-settings.ts';
import { allEntries, type Entry, type HostGit, isInWorkspace, lastValue } from './host-git.ts';
import { readPointer } from './workspace.ts';

/* The guest's git gets the user's own settings as its global ones, so a repository's settings still outrank them. */

export interface GuestGit {
  env: Record<string, string>;
  homeFiles: HomeFile[];
}

const OWN_FOLDER = '~/.agor-sandbox/git';

/** The token stays in the guest's environment, and is offered to the origin's host alone. */
function tokenHelper(secrets: string[]): string {
  const token = ['GITHUB_TOKEN', 'GH_TOKEN', ...secrets].reduceRight((rest, name) => `\${${name}:-${rest}}`, '');
  return `!f() { t=${token}; test "$1" = get && test -n "$t" && printf "username=x-access-token\\npassword=%s\\n" "$t"; }; f`;
}

/** To the guest other worktrees look deleted, and a detached gc would die with it, holding locks. */
const NO_UPKEEP: Entry[] = [
  ['gc.worktreepruneexpire', 'never'],
  ['gc.auto', '0'],
  ['maintenance.auto', 'false'],
];

/** acq's kits force signing, and so may the user. Their keys stay on the host. */
const UNSIGNED = ['commit', 'tag', 'push'].map((section): Entry => [`${section}.gpgsign`, 'false']);

/** Submodules, dependencies and a URL for pushing may name the origin's host by SSH, even if the origin does not. */
function originSettings(origin: Remote, secrets: string[], hasSshAgent: boolean): Entry[] {
  if (origin.protocol === 'git') return [];
  const address = formatHostPort(originAddress(origin));
  const base = origin.protocol === 'http' ? `http://${address}` : `https://${address.replace(/:443$/, '')}`;
  const bySsh = hasSshAgent ? [] : [`git@${origin.host}:`, `ssh://git@${origin.host}/`];
  const isRewritten = origin.protocol === 'ssh' || origin.folder !== undefined;
  return [
    [`credential.${base}.helper`, tokenHelper(secrets)],
    ...(isRewritten ? [[`url.${base}/${origin.folder ?? ''}.insteadof`, origin.prefix] as Entry] : []),
    ...bySsh.map((prefix): Entry => [`url.${base}/.insteadof`, prefix]),
  ];
}

/** A filter or merge driver decides what is committed, so it is tried in the guest, and fails there if it is missing. */
function passes([key, value]: Entry): boolean {
  if (/^(filter\..+\.(clean|smudge|process)|merge\..+\.driver)$/.test(key) || key === 'lfs.storage') return true;
  if (key.startsWith('alias.')) return !value.startsWith('!');
  return belongsToGit(key) && isPreference(key, value) && !key.startsWith('remote.');
}

/** Git goes on without a filter that fails unless it is required, and a required one needs both directions. */
function requiredFilters(host: HostGit): Entry[] {
  const names = allEntries(host).flatMap(([key]) => /^filter\.(.+)\.(clean|smudge|process)$/.exec(key)?.[1] ?? []);
  return [...new Set(names)].flatMap((name): Entry[] => [
    [`filter.${name}.clean`, 'cat'],
    [`filter.${name}.smudge`, 'cat'],
    [`filter.${name}.required`, 'true'],
  ]);
}

export function usesLfs({ gitDir, worktree }: Workspace): boolean {
  const hasObjects = gitDir !== undefined && tryLstat(join(gitDir, 'lfs', 'objects')) !== undefined;
  return hasObjects || /filter=lfs/.test(readPointer(join(worktree, '.gitattributes')) ?? '');
}

/** LFS would make such a store afresh, and what was committed to it would go with the sandbox. */
export function missingLfsStorage(host: HostGit, workspace: Workspace | undefined, settings: Settings) {
  const storage = lastValue(allEntries(host), 'lfs.storage') ?? '';
  return isAbsolute(storage) && !isShown(storage, settings) && !isInWorkspace(storage, workspace) ? storage : undefined;
}

/** The user's hooks for every repository. A relative folder is one in each worktree. */
export function userHooks({ user }: HostGit, settings: Settings): { folder: string; isThere: boolean } | undefined {
  const named = lastValue(user, 'core.hookspath');
  if (!named) return undefined;
  if (!/^[~/]/.test(named)) return { folder: named, isThere: true };
  const folder = expandPath(named, settings.home, '/');
  return { folder, isThere: isShown(folder, settings) };
}

export function guestGit(host: HostGit, workspace: Workspace | undefined, settings: Settings): GuestGit {
  const own = userHooks(host, settings);
  // The empty cover of a hidden file must not be committed.
  const hidden: Record<string, string[]> = settings.hide.length > 0 ? { 'core.excludesfile': [] } : {};
  const copies = Object.entries<string[]>({ ...hidden, ...host.files }).map(([key, sources]) => ({
    key,
    path: `${OWN_FOLDER}/${key}`,
    text:
      sources.map((source) => `${readText(source) ?? ''}\n`).join('') +
      (key in hidden ? `${settings.hide.join('\n')}\n` : ''),
  }));
  // These hold against the repository's own settings too.
  const binding: Entry[] = [
    ...NO_UPKEEP,
    ...(settings.sshAgent ? [] : UNSIGNED),
    ...(missingLfsStorage(host, workspace, settings) ? [['lfs.storage', 'lfs'] as Entry] : []),
    ...copies.map(({ key, path }): Entry => [key, path]),
  ];
  const { remote } = host;
  const secrets = settings.secret
    .filter((each) => remote && isBound(each, originAddress(remote)))
    .map(({ name }) => name);
  const origin = secrets.length > 0 ? remote : host.origin;
  const global: Entry[] = [
    ['user.name', 'Agor agent'],
    ['user.email', 'agent@agor.invalid'],
    // A guest may see root's files as its own user's, and git would then take every one of them for changed.
    ...(process.getuid?.() === 0 ? [['core.checkstat', 'minimal'] as Entry] : []),
    ...requiredFilters(host),
    ...host.user.filter(passes),
    ...host.inPlace.filter(([key]) => lastValue(host.repository, key) === undefined),
    // A VM can show the host's files under another user id.
    ['safe.directory', '*'],
    ['http.proxyauthmethod', 'basic'],
    ...(origin ? originSettings(origin, secrets, settings.sshAgent) : []),
    ...(own?.isThere ? [['core.hookspath', own.folder] as Entry] : []),
    ...binding,
  ];
  const overrides = binding.filter(([key]) => lastValue(host.repository, key) !== undefined);
  const variables = overrides.flatMap(([key, value], index) => [
    [`GIT_CONFIG_KEY_${index}`, key],
    [`GIT_CONFIG_VALUE_${index}`, value],
  ]);
  return {
    env: { GIT_CONFIG_COUNT: String(overrides.length), ...Object.fromEntries(variables), GIT_TERMINAL_PROMPT: '0' },
    homeFiles: [
      { path: '~/.gitconfig', text: `\n${renderConfig(global)}`, adds: true },
      ...copies.map(({ path, text }) => ({ path, text })),
    ],
  };
}
