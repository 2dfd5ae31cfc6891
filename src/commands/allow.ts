import { join } from 'node:path';
import { driverOf } from '../backends/backends.ts';
import { Exit, Failure } from '../base/failure.ts';
import { formatHostPort, isThisHost, parseHostPort } from '../base/hosts.ts';
import { withLock } from '../base/lock.ts';
import { print, printJson, warn } from '../base/output.ts';
import { expandPath, realPath, tryLstat } from '../base/paths.ts';
import { readRules, type StoredRule, writeRules } from '../gate/stored-rules.ts';
import { listLeases } from '../lease/lease.ts';
import { inStateDir } from '../lease/owner.ts';
import { PRESETS } from '../sandbox/allow.ts';
import type { Invocation, Settings } from '../settings/settings.ts';

function readHosts(word: string): string[] {
  if (word !== 'origin' && Object.hasOwn(PRESETS, word)) return PRESETS[word] ?? [];
  const rule = word === 'origin' ? undefined : parseHostPort(word.trim());
  if (!rule) {
    const fix = 'Write a host with an optional port and no scheme, such as example.org:443, or npm or pypi.';
    throw new Failure(
      Exit.usage,
      `${JSON.stringify(word.replace(/\/\/.*@/s, '//').slice(0, 300))} is not a host.`,
      fix,
    );
  }
  if (isThisHost(rule.host) && rule.port === undefined) {
    throw new Failure(
      Exit.refused,
      `allowing ${rule.host} would open every port of this host.`,
      `Name one, as in ${rule.host}:5432.`,
    );
  }
  return [formatHostPort(rule)];
}

function readRepo(text: string, { home }: Settings): string {
  return /^(\/|~|\.\.?(\/|$))/.test(text) ? realPath(expandPath(text, home, '.')) : text.replace(/\/+$/, '');
}

function describe({ host, repo }: StoredRule): string {
  return `${host}  ${repo ?? 'every repository'}`;
}

function asJson({ host, repo }: StoredRule) {
  return { host, repo: repo ?? null };
}

function warnOfLimits({ stateDir, dataHome }: Settings, repo: string | undefined): void {
  if (repo !== undefined && !tryLstat(repo.startsWith('/') ? repo : join(dataHome, 'repos', repo))) {
    warn(`warning: there is no repository ${repo} yet. --repo takes Agor's slug, such as acme/app, or a path.`);
  }
  if (listLeases(stateDir).leases.some(({ plan }) => plan && !driverOf(plan.backend).hasChannel)) {
    warn('a sandbox that is live on acq keeps the rules that it was made with. The change holds from the next one.');
  }
}

export async function run({ settings, flags, words: [word] }: Invocation): Promise<number> {
  const { stateDir, json } = settings;
  const repo = typeof flags.repo === 'string' ? readRepo(flags.repo, settings) : undefined;
  if (word === undefined) {
    if (flags.remove) throw new Failure(Exit.usage, '--remove needs a host.', '"agor-sandbox allow" lists them.');
    const rules = readRules(stateDir).filter((rule) => repo === undefined || (rule.repo ?? repo) === repo);
    if (json) printJson({ rules: rules.map(asJson) });
    else print(rules.map(describe).join('\n') || 'There are no rules but those of the settings.');
    return 0;
  }
  const named = readHosts(word).map((host) => ({ host, repo }));
  const change = () => {
    const before = readRules(stateDir);
    const others = before.filter((rule) => !named.some(({ host }) => rule.host === host && rule.repo === repo));
    if (flags.remove && others.length === before.length) {
      const what = `there is no rule for ${word}${repo ? ` in ${repo}` : ' in every repository'}.`;
      throw new Failure(
        Exit.input,
        what,
        '"agor-sandbox allow" lists the rules. One from --allow is removed where it is set.',
      );
    }
    const rules = flags.remove ? others : [...others, ...named];
    writeRules(stateDir, rules);
    return rules;
  };
  const rules = await inStateDir(stateDir, () => withLock(stateDir, 'allow', change));
  warnOfLimits(settings, flags.remove ? undefined : repo);
  if (json) printJson({ rules: rules.map(asJson) });
  else print(named.map((rule) => `${flags.remove ? 'removed' : 'allowed'} ${describe(rule)}`).join('\n'));
  return 0;
}
