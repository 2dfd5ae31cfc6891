import { Failure } from '../base/failure.ts';
import { digest } from '../base/ids.ts';
import type { Scheme, Target } from '../net/host-proxy.ts';
import { formatHostPort, urlHostPort } from '../net/hosts.ts';
import { readKeyFile } from './key-file.ts';
import { findRule } from './rules.ts';

/** A value that the gate puts in where the guest sends its placeholder to one of `hosts`. */
export interface Secret {
  name: string;
  /** Rules, as for `--allow`. One without a port means 443. */
  hosts: string[];
  /** It is read for each request. With no file and no `value`, it is the host's variable of that name. */
  file?: string;
  /** A secret that has this is in no plan. */
  value?: string;
  /** Its user saved an `http://` address for it, so it goes to `hosts` without TLS, and only so. */
  isCleartext?: boolean;
  /** A header that takes it, in lower case, besides the usual ones. */
  header?: string;
  /** One that only this job knows, in place of the one for its name. */
  placeholder?: string;
}

/** With no file, the key is in the variable USAI_API_KEY. */
export function usaiKey(file: string | undefined, hosts: string[] = []): Secret {
  return { name: 'USAI_API_KEY', hosts, file };
}

/** The same in every sandbox, so that a tool can keep it between turns. */
export function placeholderOf(name: string): string {
  return `fake_value_${digest(name)}`;
}

export function placeholderFor({ name, placeholder }: Secret): string {
  return placeholder ?? placeholderOf(name);
}

export function isBound(
  { hosts, isCleartext }: Pick<Secret, 'hosts' | 'isCleartext'>,
  target: Target,
  scheme: Scheme = 'https',
): boolean {
  if (scheme !== (isCleartext ? 'http' : 'https')) return false;
  const rules = hosts.map((host) => (/:\d+$/.test(host) ? host : `${host}:443`));
  return findRule(rules, target) !== undefined;
}

/** The values that can be read now, for keeping them out of logs. */
export function valuesOf(secrets: Secret[]): string[] {
  return secrets.flatMap(({ name, file, value = process.env[name]?.trim() }) => {
    const found = file === undefined ? value : readKeyFile(file, name);
    return typeof found === 'string' ? found : [];
  });
}

/** Where a secret for this URL may go. */
export function boundTo(url: string): Pick<Secret, 'hosts' | 'isCleartext'> {
  return { hosts: [formatHostPort(urlHostPort(url))], isCleartext: /^http:/i.test(url) };
}

export function readValue({ name, file, value = process.env[name]?.trim() ?? '' }: Secret): string {
  const key = file === undefined ? value : readKeyFile(file, name === 'USAI_API_KEY' ? undefined : name);
  if (key instanceof Failure) throw key;
  return key;
}
