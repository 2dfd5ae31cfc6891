import { Exit, Failure } from '../base/failure.ts';
import { digest } from '../base/ids.ts';
import type { Scheme } from '../gate/handler.ts';
import type { Target } from '../net/host-proxy.ts';
import { formatHostPort, urlHostPort } from '../net/hosts.ts';
import type { Settings } from '../settings/settings.ts';
import { readKeyFile } from './key-file.ts';
import { findRule } from './rules.ts';

/** A value that the gate puts in where the guest sends its placeholder to one of `hosts`. */
export interface Secret {
  name: string;
  /** Rules, as for `--allow`. One without a port means 443. */
  hosts: string[];
  /** It is read for each request. A secret that is not in a file has a `value`, and is in no plan. */
  file?: string;
  value?: string;
  /** Its user saved an `http://` address for it, so it goes to `hosts` without TLS, and only so. */
  isCleartext?: boolean;
  /** A header that takes it, in lower case, besides the usual ones. */
  header?: string;
  /** One that only this job knows, in place of the one for its name. */
  placeholder?: string;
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

/** Where a secret for this URL may go. */
export function boundTo(url: string): Pick<Secret, 'hosts' | 'isCleartext'> {
  return { hosts: [formatHostPort(urlHostPort(url))], isCleartext: /^http:/i.test(url) };
}

export function readValue({ name, file, value = '' }: Secret): string {
  const key = file === undefined ? value : readKeyFile(file, name === 'USAI_API_KEY' ? undefined : name);
  if (key instanceof Failure) throw key;
  return key;
}

/** Why a secret of the settings, or the key that `--usai-for` needs, cannot be read. */
export function keyProblems({ secret, usaiKeyFile }: Settings, needsUsai: boolean): Failure[] {
  const missing = new Failure(
    Exit.setup,
    '--usai-for needs a USAi key.',
    'Name a file that holds it with --usai-key-file, or set USAI_API_KEY.',
  );
  const usai =
    usaiKeyFile === undefined ? process.env.USAI_API_KEY?.trim() || missing : needsUsai && readKeyFile(usaiKeyFile);
  return [...secret.map(({ name, file }) => readKeyFile(file, name)), needsUsai && usai].filter(
    (value) => value instanceof Failure,
  );
}
