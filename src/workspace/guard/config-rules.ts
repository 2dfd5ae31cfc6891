import { type GitConfig, parseRemote } from '../git.ts';

/** What is known about the git directory whose config is judged. */
export interface ConfigSite {
  /** It did not exist when the baseline was taken. */
  isNew: boolean;
  /** Whether `core.worktree` may name this path. */
  mayWorkIn(path: string): boolean;
}

const BOOLEAN = /^(true|false|yes|no|on|off|0|1)$/i;
const ONE_LINE = /^[^\n\r]*$/;
const REF = /^[^\s\\-][^\s\\]*$/;

/** Settings that run no program and name no file. A value that git would reject is not harmless either. */
const HARMLESS: [key: RegExp, value: RegExp][] = [
  [/^user\.(name|email)$/, ONE_LINE],
  [/^branch\..+\.(merge|vscode-merge-base|gh-merge-base)$/, REF],
  [/^branch\..+\.description$/, /^/],
  [/^(branch\..+|pull)\.rebase$/, /^(true|false|merges)$/],
  [/^remote\.[^.]+\.(fetch|push|partialclonefilter|gh-resolved)$/, REF],
  [/^remote\.[^.]+\.(prune|promisor)$/, BOOLEAN],
  [/^remote\.[^.]+\.tagopt$/, /^--(no-)?tags$/],
  [/^submodule\..+\.active$/, BOOLEAN],
  [/^submodule\.(.+\.branch|active)$/, /^[\w./-]+$/],
  [/^core\.(filemode|ignorecase|precomposeunicode|symlinks|logallrefupdates|sparsecheckout(cone)?)$/, BOOLEAN],
  [/^(index\.sparse|rerere\.enabled|push\.autosetupremote|fetch\.prune)$/, BOOLEAN],
  [/^core\.autocrlf$/, /^(true|false|input)$/],
  [/^(core|lfs)\.repositoryformatversion$/, /^[01]$/],
  [/^pull\.ff$/, /^(true|false|only)$/],
  [/^push\.default$/, /^(simple|current|upstream|nothing)$/],
];

/** What `git init` and `git clone` write. */
const HARMLESS_WHEN_NEW: [key: RegExp, value: RegExp][] = [
  [/^core\.bare$/, BOOLEAN],
  [/^extensions\.objectformat$/, /^sha(1|256)$/],
  [/^extensions\.refstorage$/, /^(files|reftable)$/],
];

/** A path is not ordinary: fetching from it or pushing to it runs that repository's hooks. */
function isOrdinaryUrl(url: string): boolean {
  return ONE_LINE.test(url) && parseRemote(url) !== undefined;
}

function sameValues(a: string[] = [], b: string[] = []): boolean {
  return a.length === b.length && a.every((value, index) => value === b[index]);
}

/** `--allow origin` opens the origin's host to the next task, so no task may choose it. */
function originMoved(before: GitConfig, after: GitConfig): boolean {
  const places = (config: GitConfig) =>
    ['url', 'pushurl'].flatMap((name) =>
      (config.get(`remote.origin.${name}`) ?? []).map((url) => {
        const remote = parseRemote(url);
        return remote ? `${remote.host}:${remote.port ?? ''}` : url;
      }),
    );
  return !sameValues(places(before), places(after));
}

/** Sorts the keys that differ into changes to keep and changes to revert. */
export function judgeConfig(
  before: GitConfig,
  after: GitConfig,
  site: ConfigSite,
): { keep: string[]; revert: string[] } {
  const pinOrigin = !site.isNew && originMoved(before, after);
  const isRemote = (name: string) => {
    const urls = after.get(`remote.${name}.url`);
    if (name === 'origin' && pinOrigin) return before.has('remote.origin.url');
    return before.has(`remote.${name}.url`) || (/^\w[\w-]*$/.test(name) && urls?.every(isOrdinaryUrl) === true);
  };
  const isHarmless = (key: string, values: string[]): boolean => {
    const remote = /^remote\.(.+)\.[^.]+$/s.exec(key)?.[1];
    if (remote !== undefined && ((remote === 'origin' && pinOrigin) || !isRemote(remote))) return false;
    if (/^(remote\..+\.(push)?url|submodule\..+\.url)$/.test(key)) return values.every(isOrdinaryUrl);
    if (/^(branch\..+\.(push)?remote|remote\.pushdefault)$/.test(key))
      return values.every((name) => name === '.' || isRemote(name));
    if (key === 'core.worktree') return values.length > 0 && values.every(site.mayWorkIn);
    if (key === 'extensions.worktreeconfig') {
      // Turning it on moves core.bare and core.worktree to another file, and they are put back.
      const moves = before.get('core.bare')?.at(-1) === 'true' || before.has('core.worktree');
      return !moves && sameValues(values, ['true']);
    }
    const rule = [...HARMLESS, ...(site.isNew ? HARMLESS_WHEN_NEW : [])].find(([pattern]) => pattern.test(key));
    return rule !== undefined && values.every((value) => rule[1].test(value));
  };
  const changed = [...new Set([...before.keys(), ...after.keys()])].filter(
    (key) => !sameValues(before.get(key), after.get(key)),
  );
  const keep = changed.filter((key) => isHarmless(key, after.get(key) ?? []));
  return { keep, revert: changed.filter((key) => !keep.includes(key)) };
}
