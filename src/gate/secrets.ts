import { Exit, Failure } from '../base/failure.ts';
import { digest } from '../base/ids.ts';
import type { Settings } from '../settings/settings.ts';
import { readKeyFile } from './key-file.ts';
import { findRule } from './rules.ts';
import type { Target } from './upstream.ts';

/** A value that the gate puts in where the guest sends its placeholder to one of `hosts`. */
export interface Secret {
  name: string;
  /** Rules, as for `--allow`. One without a port means 443. */
  hosts: string[];
  /** It is read for each request. A secret that is not in a file has a `value`, and is in no plan. */
  file?: string;
  value?: string;
}

/** The same in every sandbox, so that a tool can keep it between turns. */
export function placeholderOf(name: string): string {
  return `fake_value_${digest(name)}`;
}

export function isBound({ hosts }: Pick<Secret, 'hosts'>, target: Target): boolean {
  return (
    findRule(
      hosts.map((host) => (/:\d+$/.test(host) ? host : `${host}:443`)),
      target,
    ) !== undefined
  );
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
