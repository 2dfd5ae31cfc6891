import { Exit, Failure } from '../base/failure.ts';
import { which } from '../base/paths.ts';
import { type Env, type Result, type RunOptions, run } from '../base/spawn.ts';
import type { HostPort } from '../net/hosts.ts';

/** In newer releases of git a setting can name a hook, and `core.hooksPath` does not stop that. */
const EVENTS =
  `reference-transaction post-index-change post-checkout pre-commit prepare-commit-msg commit-msg post-commit
  pre-merge-commit post-merge pre-rebase post-rewrite pre-push pre-auto-gc`.split(/\s+/);

/** Keeps host git from running anything that a repository names, whatever the guard may have missed. */
export const NO_HOOKS: [key: string, value: string][] = [
  ['core.hooksPath', '/dev/null'],
  ['core.fsmonitor', 'false'],
  ...EVENTS.map((event): [string, string] => [`hook.${event}.enabled`, 'false']),
];

/** Agor overwrites GIT_CONFIG_COUNT for its own calls, so settings go into the other variable that git reads. */
export function withGitSettings(env: Env, settings: [key: string, value: string][]): Env {
  const quoted = (text: string) => `'${text.replace(/['!]/g, "'\\$&'")}'`;
  const words = settings.map(([key, value]) => `${quoted(key)}=${quoted(value)}`);
  return {
    ...env,
    GIT_CONFIG_PARAMETERS: [env.GIT_CONFIG_PARAMETERS, ...words].filter(Boolean).join(' ') || undefined,
  };
}

/** What keeps one host command from running the plants of live tasks. */
export interface Disarming {
  settings: [key: string, value: string][];
  /** Git may use no transport. */
  isOffline: boolean;
}

export function withDisarming(env: Env, { settings, isOffline }: Disarming): Env {
  return { ...withGitSettings(env, settings), ...(isOffline && { GIT_ALLOW_PROTOCOL: 'none' }) };
}

function gitProgram(): string {
  const program = which('git');
  if (!program) throw new Failure(Exit.setup, 'git is not on PATH.', 'Install it.');
  return program;
}

interface GitOptions extends Partial<Omit<RunOptions, 'env' | 'cwd'>> {
  disarming?: Disarming;
  /** A file to use in place of the worktree's own index. */
  index?: string;
}

/** Runs git on the host, with hooks and fsmonitor off. */
export function git(args: string[], cwd = '/', { disarming, index, ...options }: GitOptions = {}): Promise<Result> {
  const { PATH, HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL, GIT_CONFIG_SYSTEM, GIT_CONFIG_NOSYSTEM } = process.env;
  const user = { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL, GIT_CONFIG_SYSTEM, GIT_CONFIG_NOSYSTEM };
  const env = { ...user, PATH, GIT_INDEX_FILE: index };
  return run([gitProgram(), ...args], {
    env: withGitSettings(disarming ? withDisarming(env, disarming) : env, NO_HOOKS),
    cwd,
    timeoutMs: 60_000,
    ...options,
  });
}

export type BareOptions = Partial<RunOptions>;

/**
 * Runs git on a git directory that is named outright, with none of the user's settings and no transport. It is left to
 * finish if this process dies, since a killed git leaves its locks behind.
 */
export function bareGit(gitDir: string, args: string[], options: BareOptions = {}): Promise<Result> {
  const names = ['AUTHOR', 'COMMITTER'].flatMap((role) => [
    [`GIT_${role}_NAME`, 'agor-sandbox'],
    [`GIT_${role}_EMAIL`, 'agor-sandbox@agor.invalid'],
  ]);
  const env = {
    ...Object.fromEntries(names),
    // A path in the repository's settings may start with `~`.
    HOME: process.env.HOME,
    GIT_DIR: gitDir,
    // A submodule's own may be gone, and git would then not start.
    GIT_WORK_TREE: '/',
    GIT_CONFIG_NOSYSTEM: '1',
    GIT_CONFIG_GLOBAL: '/dev/null',
    GIT_ALLOW_PROTOCOL: 'none',
    GIT_NO_LAZY_FETCH: '1',
    GIT_NO_REPLACE_OBJECTS: '1',
    ...options.env,
  };
  const always = { env: withGitSettings(env, NO_HOOKS), isSupervised: true };
  return run([gitProgram(), ...args], { timeoutMs: 600_000, ...options, ...always });
}

/** Each key's values in order. A key written with no value is "true". */
export type GitConfig = Map<string, string[]>;

/** Reads the output of `git config -z`. */
export function parseConfigList(list: string): GitConfig {
  const config: GitConfig = new Map();
  for (const entry of list.split('\0').slice(0, -1)) {
    const cut = entry.indexOf('\n');
    const [key, value] = cut < 0 ? [entry, 'true'] : [entry.slice(0, cut), entry.slice(cut + 1)];
    config.set(key, [...(config.get(key) ?? []), value]);
  }
  return config;
}

export interface Remote {
  protocol: 'https' | 'http' | 'ssh' | 'git';
  host: string;
  port?: number;
  /** The URL up to the start of its path. */
  prefix: string;
  /** Set if the prefix is an abbreviation: the start of the path, for which it also stands. */
  folder?: string;
}

/** Reads the URL of a remote on the network. A path, or a helper such as `ext::`, gives undefined. */
export function parseRemote(url: string): Remote | undefined {
  const full = /^(https?|ssh|git):\/\/(?:\w[^\s/@\\#?]*@)?(\w[\w.-]*|\[[\da-f:]+\])(?::(\d{1,5}))?\//i.exec(url);
  if (full) {
    const [prefix, protocol = '', host = '', port] = full;
    const known = protocol.toLowerCase() as Remote['protocol'];
    return { protocol: known, host: host.toLowerCase(), port: port ? Number(port) : undefined, prefix };
  }
  const [prefix, host] = /^(?:\w[\w.-]*@)?(\w[\w.-]*):(?![:-]|\/\/)/.exec(url) ?? [];
  return prefix && host ? { protocol: 'ssh', host: host.toLowerCase(), prefix } : undefined;
}

/** A sandbox has no SSH key, so an SSH origin is reached by HTTPS. */
export function originAddress({ protocol, host, port }: Remote): Required<HostPort> {
  if (protocol === 'ssh') return { host, port: 443 };
  return { host, port: port ?? { https: 443, http: 80, git: 9418 }[protocol] };
}
