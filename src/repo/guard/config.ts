import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { formatHostPort } from '../../net/hosts.ts';
import { type GitConfig, git, originAddress, parseConfigList, parseRemote } from '../git.ts';
import { isPreference, renderConfig } from '../git-settings.ts';
import { raw, toBytes } from './bytes.ts';

/** A larger config is not one that ordinary work wrote. */
const LARGEST_CONFIG = 1024 * 1024;

/** What `git init` and `git clone` write. Their values are single words: a ref format could also name a folder. */
const OF_A_NEW_REPOSITORY = /^(core\.bare|extensions\.(objectformat|refstorage|relativeworktrees))$/;

/** The git directory whose config is judged. */
export interface ConfigSite {
  /** It is the guarded repository's, and not that of one inside the worktree. */
  isOwn: boolean;
  /** It is where the next sandbox in this folder finds its repository, even if this one had none. */
  isOfWorkspace?: boolean;
  /** Whether a path in this setting leads to a place that is guarded too. */
  isGuarded(key: string, path: string): boolean;
}

/** A setting with its values before and after. */
export type Setting = [key: string, before: string[], after: string[]];

export interface ConfigVerdict {
  kept: Setting[];
  planted: Setting[];
}

/** Git itself does the parsing, so no file can mean one thing to the guard and another to git. */
export async function parseConfig(bytes: string): Promise<GitConfig | undefined> {
  if (bytes === '') return new Map();
  if (bytes.length > LARGEST_CONFIG) return undefined;
  const { code, stdout } = await git(['config', '--file', '-', '--no-includes', '--list', '-z'], '/', {
    input: raw(bytes),
  });
  return code === 0 ? parseConfigList(stdout) : undefined;
}

function sameValues(a: string[], b: string[]): boolean {
  return a.length === b.length && a.every((value, index) => value === b[index]);
}

/** The next task's `--allow origin` and GitHub token go by the origin's address, so no task may choose it. */
function originMoved(before: GitConfig, after: GitConfig): boolean {
  const places = (config: GitConfig) =>
    [...(config.get('remote.origin.url') ?? []), ...(config.get('remote.origin.pushurl') ?? [])].map((url) => {
      const remote = parseRemote(url);
      return remote ? `${remote.protocol.replace('ssh', 'https')} ${formatHostPort(originAddress(remote))}` : url;
    });
  return !sameValues(places(before), places(after));
}

function harmlessIn(before: GitConfig, after: GitConfig, site: ConfigSite): (setting: Setting) => boolean {
  const pinsOrigin = (site.isOwn || site.isOfWorkspace) && originMoved(before, after);
  // Pushing to a path runs that repository's hooks.
  const isOrdinaryUrl = (url: string) =>
    !/[\n\r]/.test(url) && (parseRemote(url) !== undefined || (!site.isOwn && site.isGuarded('url', url)));
  const isRemote = (name: string) => {
    if (before.has(`remote.${name}.url`)) return true;
    const isPinned = name === 'origin' && pinsOrigin;
    return !isPinned && /^\w[\w-]*$/.test(name) && after.get(`remote.${name}.url`)?.every(isOrdinaryUrl) === true;
  };
  return ([key, old, values]) => {
    if (values.length === 0 && !site.isOwn) return true;
    const remote = /^remote\.(.+)\.[^.]+$/s.exec(key)?.[1];
    if (remote !== undefined && ((remote === 'origin' && pinsOrigin) || !isRemote(remote))) return false;
    if (/^(remote\..+\.(push)?url|submodule\..+\.url)$/.test(key)) return values.every(isOrdinaryUrl);
    if (/^(branch\..+\.(push)?remote|remote\.pushdefault)$/.test(key)) {
      return values.every((name) => name === '.' || isRemote(name));
    }
    if (key === 'core.worktree') return !site.isOwn && values.every((path) => site.isGuarded(key, path));
    if (key === 'extensions.worktreeconfig') {
      // Turning it on moves core.bare and core.worktree to another file, and they are put back.
      const moves = site.isOwn && (before.get('core.bare')?.at(-1) === 'true' || before.has('core.worktree'));
      return !moves && sameValues(values, ['true']);
    }
    if (!site.isOwn && OF_A_NEW_REPOSITORY.test(key)) return values.every((value) => /^\w*$/.test(value));
    // Without one of the user's own filters, say, their next commit would be another.
    return (values.length > 0 ? values : old).every((value) => isPreference(key, value));
  };
}

/** Sorts the settings that differ. Undefined if git cannot read one of the two files. */
export async function judgeConfig(
  oldBytes: string,
  newBytes: string,
  site: ConfigSite,
): Promise<ConfigVerdict | undefined> {
  const [before, after] = await Promise.all([parseConfig(oldBytes), parseConfig(newBytes)]);
  if (!before || !after) return undefined;
  const changed = [...new Set([...before.keys(), ...after.keys()])]
    .map((key): Setting => [key, before.get(key) ?? [], after.get(key) ?? []])
    .filter(([, old, values]) => !sameValues(old, values));
  const kept = new Set(changed.filter(harmlessIn(before, after, site)));
  return { kept: [...kept], planted: changed.filter((setting) => !kept.has(setting)) };
}

async function withoutKeys(bytes: string, keys: string[]): Promise<string> {
  const scratch = mkdtempSync(join(tmpdir(), 'agor-sandbox-config-'));
  try {
    const file = join(scratch, 'config');
    writeFileSync(file, raw(bytes));
    for (const key of keys) await git(['config', '--file', file, '--unset-all', key]);
    return readFileSync(file, 'latin1');
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

/** A config file's bytes, with these settings changed. */
export async function withSettings(bytes: string, settings: Setting[]): Promise<string> {
  const replaced = settings.filter(([, before]) => before.length > 0).map(([key]) => key);
  // On a full disk the old values stay, and the new ones outrank them.
  const rest = replaced.length > 0 ? await withoutKeys(bytes, replaced).catch(() => bytes) : bytes;
  const added = settings.flatMap(([key, , after]) => after.map((value): [string, string] => [key, value]));
  return rest.replace(/(?<=[^\n])$/, '\n') + toBytes(renderConfig(added));
}
