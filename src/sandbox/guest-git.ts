import { formatHostPort } from '../base/hosts.ts';
import type { Settings } from '../base/settings.ts';
import { parseRemote, type Remote, readConfig } from '../workspace/git.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { originAddress } from './allow.ts';

/** What the guest's git is told about the host's. */
export interface GitFacts {
  name?: string;
  email?: string;
  /** Set only under `--allow origin`. */
  origin?: Remote;
}

export async function readGitFacts(workspace: Workspace | undefined, settings: Settings): Promise<GitFacts> {
  const config = await readConfig(workspace?.worktree ?? '/', '^(user\\.(name|email)|remote\\.origin\\.url)$');
  const url = settings.allow.includes('origin') && workspace?.gitDir ? config['remote.origin.url'] : undefined;
  return { name: config['user.name'], email: config['user.email'], origin: url ? parseRemote(url) : undefined };
}

/** The token stays in the guest's environment, and is offered to the origin's host alone. */
const TOKEN_HELPER =
  '!f() { t=$GITHUB_TOKEN; test -n "$t" || t=$GH_TOKEN; test "$1" = get && test -n "$t" && ' +
  'printf "username=x-access-token\\npassword=%s\\n" "$t"; }; f';

function originSettings(origin: Remote): [string, string][] {
  if (origin.protocol === 'git') return [];
  const address = formatHostPort(originAddress(origin));
  const base = origin.protocol === 'http' ? `http://${address}` : `https://${address.replace(/:443$/, '')}`;
  const rewrite: [string, string][] = origin.protocol === 'ssh' ? [[`url.${base}/.insteadOf`, origin.prefix]] : [];
  return [[`credential.${base}.helper`, TOKEN_HELPER], ...rewrite];
}

/** Git settings as variables, which outrank the system config that acq's kits write. */
export function guestGitEnv(facts: GitFacts, settings: Settings): Record<string, string> {
  const unsigned: [string, string][] = [
    ['commit.gpgSign', 'false'],
    ['tag.gpgSign', 'false'],
  ];
  const entries: [string, string][] = [
    ['user.name', facts.name || 'Agor agent'],
    ['user.email', facts.email || 'agent@agor.invalid'],
    // acq's kits force signing, which fails without an agent.
    ...(settings.sshAgent ? [] : unsigned),
    // A VM shows the host's files under another user id.
    ['safe.directory', '*'],
    // The guest cannot see what other worktrees still need, and a detached gc would die with it, holding locks.
    ['gc.pruneExpire', 'never'],
    ['gc.worktreePruneExpire', 'never'],
    ['gc.auto', '0'],
    // Expiring reflogs locks every worktree's HEAD, which fails "git gc" where those are read-only.
    ['gc.reflogExpire', 'never'],
    ['gc.reflogExpireUnreachable', 'never'],
    ['maintenance.auto', 'false'],
    ['http.proxyAuthMethod', 'basic'],
    ...(facts.origin ? originSettings(facts.origin) : []),
  ];
  const variables = entries.flatMap(([key, value], index) => [
    [`GIT_CONFIG_KEY_${index}`, key],
    [`GIT_CONFIG_VALUE_${index}`, value],
  ]);
  return { GIT_CONFIG_COUNT: String(entries.length), ...Object.fromEntries(variables), GIT_TERMINAL_PROMPT: '0' };
}
