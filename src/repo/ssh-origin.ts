import { existsSync } from 'node:fs';
import { isIP } from 'node:net';
import { join } from 'node:path';
import { run } from '../base/spawn.ts';
import { parseRemote, type Remote } from './git.ts';
import type { Entry } from './host-git.ts';

/* What looks like an SSH origin's host may be a name that only the user's git or ssh knows. */

/** Each also takes SSH at port 443, under a second name that serves no HTTPS. */
const FORGE = /^(?:ssh\.|altssh\.)?(github\.com|gitlab\.com|bitbucket\.org)$/;

/** Follows the longest `url.BASE.insteadOf` that ends before the path. A task may change the path, but not the host. */
function unabbreviated({ prefix }: Remote, config: Entry[]): Remote | undefined {
  const [rule] = config
    .filter(([key, short]) => /^url\..+\.insteadof$/.test(key) && prefix.startsWith(short))
    .sort(([, a], [, b]) => b.length - a.length);
  if (!rule) return undefined;
  const [key, short] = rule;
  const base = key.slice('url.'.length, -'.insteadof'.length);
  const remote = parseRemote(base);
  return remote && { ...remote, prefix: short, folder: base.slice(remote.prefix.length) };
}

async function sshHostName(name: string, home: string): Promise<string | undefined> {
  const config = join(home, '.ssh', 'config');
  if (!existsSync(config)) return undefined;
  const env = { PATH: process.env.PATH, HOME: home };
  const { stdout } = await run(['ssh', '-G', '-F', config, '--', name], { env, timeoutMs: 5000 });
  return /^hostname ([\w.-]+)$/m.exec(stdout)?.[1];
}

/** A real name stays, because its `HostName` may be a way in for SSH alone, which no certificate is made out to. */
function webHost(name: string, hostName = name): string {
  const isAlias = !isIP(hostName) && (!name.includes('.') || name.startsWith(`${hostName}-`));
  return FORGE.exec(hostName)?.[1] ?? (isAlias ? hostName : name);
}

export async function resolveSshOrigin(written: Remote, config: Entry[], home: string): Promise<Remote> {
  const remote = unabbreviated(written, config) ?? written;
  if (remote.protocol !== 'ssh') return remote;
  return { ...remote, host: webHost(remote.host, await sshHostName(remote.host, home)) };
}
