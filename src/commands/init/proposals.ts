import { join } from 'node:path';
import { listDir } from '../../base/files.ts';
import { warn } from '../../base/output.ts';
import { contains, isDirectory, tryLstat } from '../../base/paths.ts';
import { quoteWords } from '../../base/shell.ts';
import { someOf } from '../../base/table.ts';
import { findToolchain, type Toolchain } from '../../environment/toolchains.ts';
import { passOver } from '../../protocol/debug.ts';
import { readHostGit } from '../../repo/host-git.ts';
import { findWorkspace } from '../../repo/workspace.ts';
import { TOOLCHAINS } from '../../settings/development-options.ts';
import type { Settings } from '../../settings/settings.ts';
import { confirm } from '../question.ts';

/* What the repositories and the host seem to need. Only names of files are looked at, since a task may have made them. */

const LOCK_FILES: [preset: string, names: RegExp][] = [
  ['npm', /^(package-lock\.json|npm-shrinkwrap\.json|yarn\.lock|pnpm-lock\.yaml|bun\.lockb?)$/],
  ['pypi', /^(uv\.lock|poetry\.lock|pdm\.lock|Pipfile\.lock|pylock\.toml|requirements.*\.txt)$/],
  ['cargo', /^Cargo\.lock$/],
  ['go', /^go\.sum$/],
  ['maven', /^(pom\.xml|build\.gradle(\.kts)?|gradle\.lockfile)$/],
];
const MOST_REPOS = 100;

export interface Proposal {
  setting: 'allow' | 'toolchain' | 'ask';
  value: string;
  why: string;
}

function subfolders(folder: string): string[] {
  const names = listDir(folder).filter((name) => !/^(\.|node_modules$)/.test(name));
  return names.map((name) => join(folder, name)).filter((path) => tryLstat(path)?.isDirectory());
}

/** A slug has one part or two. A repository that lies elsewhere is known by its branches. */
function checkoutsUnder(folder: string, depth: number): string[] {
  if (tryLstat(join(folder, '.git'))) return [folder];
  return depth > 0 && isDirectory(folder) ? subfolders(folder).flatMap((each) => checkoutsUnder(each, depth - 1)) : [];
}

async function hasOrigin(checkout: string, settings: Settings): Promise<boolean> {
  const look = async () => readHostGit(findWorkspace(checkout, 'any'), { ...settings, allow: ['origin'] });
  return (await look().catch(passOver('reading an origin')))?.origin !== undefined;
}

async function forRepositories(settings: Settings): Promise<Proposal[]> {
  const under = (name: string, depth: number) => checkoutsUnder(join(settings.dataHome, name), depth);
  const checkouts = [...under('repos', 2), ...under('worktrees', 3)].slice(0, MOST_REPOS);
  const names = new Set(checkouts.flatMap((top) => [top, ...subfolders(top)].flatMap(listDir)));
  const registries = LOCK_FILES.flatMap(([value, pattern]): Proposal[] => {
    const found = [...names].filter((name) => pattern.test(name));
    return found.length > 0 ? [{ setting: 'allow', value, why: `your repositories have ${someOf(found)}` }] : [];
  });
  let usesOrigin = checkouts.length === 0;
  for (const checkout of checkouts) usesOrigin ||= await hasOrigin(checkout, settings);
  const origin: Proposal = {
    setting: 'allow',
    value: 'origin',
    why: "agents can then fetch from a repository's origin, and push with their user's token",
  };
  return [...(usesOrigin ? [origin] : []), ...registries];
}

export async function findProposals(settings: Settings): Promise<Proposal[]> {
  const { home } = settings;
  const isUnderHome = (name: Toolchain) => findToolchain(name, home).some(({ path }) => contains(home, path));
  const all: Proposal[] = [
    ...(await forRepositories(settings)),
    ...TOOLCHAINS.filter(isUnderHome).map(
      (value): Proposal => ({
        setting: 'toolchain',
        value,
        why: 'it is in your home folder, which a sandbox does not see',
      }),
    ),
  ];
  const ask: Proposal = {
    setting: 'ask',
    value: '*',
    why: "any other public host then waits for a yes in the conversation, which any of Agor's members can give",
  };
  const missing = all.filter(({ setting, value }) => !(settings[setting] as string[]).includes(value));
  return settings.ask.length > 0 || settings.daemonAccess === 'open' ? missing : [...missing, ask];
}

/** A flag replaces its list, so these hold what the settings have already. */
export function flagsFor(proposals: Proposal[], settings: Settings): string[] {
  return [...new Set(proposals.map(({ setting }) => setting))].flatMap((setting) => {
    const added = proposals.filter((each) => each.setting === setting).map(({ value }) => value);
    return [...settings[setting], ...added].flatMap((value) => [`--${setting}`, value]);
  });
}

export async function askAbout(proposals: Proposal[]): Promise<Proposal[]> {
  const accepted: Proposal[] = [];
  for (const proposal of proposals) {
    const { setting, value, why } = proposal;
    if (await confirm(`add "${setting}: ${value}"? ${why[0]?.toUpperCase()}${why.slice(1)}.`)) accepted.push(proposal);
  }
  return accepted;
}

export function suggest(proposals: Proposal[], settings: Settings): void {
  if (proposals.length === 0) return;
  const reasons = proposals.map(({ setting, value, why }) => `\n  ${setting}: ${value} (${why})`).join('');
  warn(
    `these settings may be of use:${reasons}\nTo add them: agor-sandbox init --write ${quoteWords(flagsFor(proposals, settings))}`,
  );
}
