import { join, resolve } from 'node:path';
import { stateDirsOf } from '../agor/config.ts';
import { Exit, Failure } from '../base/failure.ts';
import { print, printable, printJson, warn } from '../base/output.ts';
import { expandPath, realPath, tryLstat } from '../base/paths.ts';
import { shown } from '../base/table.ts';
import { allowedHosts } from '../environment/allow.ts';
import { findMirrors } from '../environment/mirrors/mirrors.ts';
import { DAEMON_FIX, DAEMON_RISK, isCloudMetadata, METADATA_FIX, METADATA_RISK } from '../gate/denial.ts';
import { listLeases } from '../lease/lease.ts';
import { inStateDir } from '../lease/owner.ts';
import { findRule, parseTarget, refuseIfOpensLoopback } from '../model/rules.ts';
import { changeRules, readRules, repoNames, type StoredRule } from '../model/stored-rules.ts';
import { formatHostPort, parseHostPort } from '../net/hosts.ts';
import { hasOwnWays } from '../protocol/job.ts';
import { originAddress } from '../repo/git.ts';
import { readHostGit } from '../repo/host-git.ts';
import { findWorkspace, topOf } from '../repo/workspace.ts';
import { plantedIn } from '../sandbox/site.ts';
import { configuredDaemon } from '../settings/agor-config.ts';
import { PRESETS } from '../settings/presets.ts';
import type { Invocation, Settings } from '../settings/settings.ts';

/** The rules for a repository's origin as it is now. They hold for that repository alone. */
async function originRules(repo: string | undefined, settings: Settings): Promise<StoredRule[]> {
  const { dataHome } = settings;
  const folder = repo === undefined ? topOf(resolve('.'), settings) : resolve(dataHome, 'repos', repo);
  const workspace = tryLstat(join(folder, '.git')) && findWorkspace(folder, 'any');
  const { origin } = workspace
    ? await readHostGit(workspace, { ...settings, allow: ['origin'] }, await plantedIn(folder, settings, warn))
    : {};
  if (!workspace || !origin) {
    const fix = 'Name a repository with --repo, or name the host itself.';
    throw new Failure(Exit.input, `${shown(folder)} is no repository with an origin on the network.`, fix);
  }
  const name = repo ?? repoNames(workspace, dataHome)[0];
  const hosts = allowedHosts(['origin'], originAddress(origin));
  hosts.forEach(refuseIfOpensLoopback);
  return hosts.map((host) => ({ host: formatHostPort(host), repo: name }));
}

function readHosts(word: string, { settings: { home }, flags }: Invocation): string[] {
  if (Object.hasOwn(PRESETS, word)) {
    const mirrors = findMirrors(home, warn).get(word)?.hosts.map(formatHostPort) ?? [];
    return [...new Set([...(PRESETS[word] ?? []), ...mirrors])];
  }
  const rule = parseHostPort(word.trim());
  if (!rule) {
    const fix =
      'Write a host with an optional port and no scheme, such as example.org:443, or origin, npm, pypi, cargo, go or maven.';
    throw new Failure(
      Exit.usage,
      `${JSON.stringify(word.replace(/\/\/.*@/s, '//').slice(0, 300))} is not a host.`,
      fix,
    );
  }
  if (!flags.remove) refuseIfOpensLoopback(rule);
  if (isCloudMetadata(rule.host) && !flags.remove) {
    warn(`warning: ${rule.host} is ${METADATA_RISK}. ${METADATA_FIX} --remove takes this rule back.`);
  }
  return [formatHostPort(rule)];
}

/** The gate would not follow such a rule. */
async function refuseDaemon(rules: StoredRule[], { daemonAccess, agorHome }: Settings): Promise<void> {
  const closed = daemonAccess === 'open' ? [] : await configuredDaemon(agorHome);
  for (const rule of rules) {
    const target = parseTarget(rule.host);
    if (target && findRule(closed, target))
      throw new Failure(Exit.refused, `${rule.host} is ${DAEMON_RISK}.`, DAEMON_FIX);
  }
}

function readRepo(text: string, { home }: Settings): string {
  return /^(\/|~|\.\.?(\/|$))/.test(text) ? realPath(expandPath(text, home, '.')) : text.replace(/\/+$/, '');
}

function describe({ host, repo }: StoredRule): string {
  return `${host}  ${(repo && printable(repo)) ?? 'every repository'}`;
}

function asJson({ host, repo }: StoredRule) {
  return { host, repo: repo ?? null };
}

function warnOfUnknown(repo: string | undefined, { dataHome }: Settings): void {
  if (repo === undefined || tryLstat(repo.startsWith('/') ? repo : join(dataHome, 'repos', repo))) return;
  warn(`warning: there is no repository ${repo} yet. --repo takes Agor's slug, such as acme/app, or a path.`);
}

function warnOfStillOpen(stateDirs: string[], removed: StoredRule[]): void {
  for (const { name, plan } of stateDirs.flatMap((stateDir) => listLeases(stateDir).leases)) {
    const isOpen =
      plan &&
      hasOwnWays(plan.guest.channel) &&
      plan.allow.some((entry) => removed.some(({ host }) => host === entry.replace(/^host:/, 'localhost:')));
    if (isOpen) warn(`warning: sandbox ${name} was made with that rule, and its backend keeps it open until it ends.`);
  }
}

export async function run(invocation: Invocation): Promise<number> {
  const {
    settings,
    flags,
    words: [word],
  } = invocation;
  const repo = typeof flags.repo === 'string' ? readRepo(flags.repo, settings) : undefined;
  if (word === undefined && flags.remove)
    throw new Failure(Exit.usage, '--remove needs a host.', '"agor-sandbox allow" lists them.');
  const given = word === undefined || word === 'origin' ? [] : readHosts(word, invocation);
  const named = word === 'origin' ? await originRules(repo, settings) : given.map((host) => ({ host, repo }));
  if (!flags.remove) await refuseDaemon(named, settings);
  const stateDirs = await stateDirsOf(invocation);
  if (named.length > 0) {
    const existed = await Promise.all(
      stateDirs.map((stateDir) => inStateDir(stateDir, () => changeRules(stateDir, named, !flags.remove))),
    );
    if (flags.remove && !existed.includes(true)) {
      const what = `there is no rule for ${word} in ${repo ?? 'every repository'}.`;
      throw new Failure(
        Exit.input,
        what,
        '"agor-sandbox allow" lists the rules. One from --allow is removed where it is set.',
      );
    }
    if (flags.remove) warnOfStillOpen(stateDirs, named);
    else warnOfUnknown(repo, settings);
  }
  const unique = new Map(stateDirs.flatMap(readRules).map((rule) => [describe(rule), rule]));
  const rules = [...unique.values()].filter((rule) => repo === undefined || (rule.repo ?? repo) === repo);
  if (settings.json) printJson({ rules: rules.map(asJson) });
  else if (named.length > 0)
    print(named.map((rule) => `${flags.remove ? 'removed' : 'allowed'} ${describe(rule)}`).join('\n'));
  else print(rules.map(describe).join('\n') || 'There are no rules but those of the settings.');
  return 0;
}
