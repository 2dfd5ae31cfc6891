import { Exit, Failure } from '../base/failure.ts';
import { which } from '../base/paths.ts';
import { type Env, type Result, run } from '../base/spawn.ts';

/** Keeps host git from running anything that a repository names, whatever the guard may have missed. */
const NO_HOOKS = "'core.hooksPath=/dev/null' 'core.fsmonitor=false'";

/** Agor overwrites GIT_CONFIG_COUNT for its own calls, so the settings go into the other variable that git reads. */
export function withoutHooks(env: Env): Env {
  return { ...env, GIT_CONFIG_PARAMETERS: `${env.GIT_CONFIG_PARAMETERS ?? ''} ${NO_HOOKS}`.trim() };
}

/** Runs git on the host, with hooks and fsmonitor off. */
export function git(args: string[], cwd = '/', timeoutMs = 60_000): Promise<Result> {
  const program = which('git');
  if (!program) throw new Failure(Exit.setup, 'git is not on PATH.', 'Install it.');
  const { PATH, HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL, GIT_CONFIG_SYSTEM, GIT_CONFIG_NOSYSTEM } = process.env;
  const env = withoutHooks({ PATH, HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL, GIT_CONFIG_SYSTEM, GIT_CONFIG_NOSYSTEM });
  return run([program, ...args], { env, cwd, timeoutMs });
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

/** The effective values of the keys that match `pattern`, as git sees them in `folder`. */
export async function readConfig(folder: string, pattern: string): Promise<Record<string, string>> {
  const config = parseConfigList((await git(['config', '-z', '--get-regexp', pattern], folder)).stdout);
  return Object.fromEntries([...config].map(([key, values]) => [key, values.at(-1) ?? '']));
}

export interface Remote {
  protocol: 'https' | 'http' | 'ssh' | 'git';
  host: string;
  port?: number;
  /** The URL up to the start of its path. */
  prefix: string;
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
