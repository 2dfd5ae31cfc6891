import { formatHostPort, parseHostPort } from '../net/hosts.ts';
import { converted, matching, type Option, oneOf, type ToPath } from './option.ts';

export interface SecretSetting {
  name: string;
  file: string;
  hosts: string[];
}

function readSecret(text: string, toPath: ToPath): SecretSetting | undefined {
  const [, name, file, listed = ''] = /^([A-Za-z_]\w*)=([^\0]+)@([^@]+)$/.exec(text) ?? [];
  const hosts = listed.split(',').map((host) => parseHostPort(host.trim()));
  if (!name || !file || /^(HOME|PATH|USAI_API_KEY)$/.test(name) || hosts.includes(undefined)) return undefined;
  return { name, file: toPath(file), hosts: hosts.flatMap((host) => (host ? formatHostPort(host) : [])) };
}

export const SECRET_OPTIONS = {
  secret: {
    value: 'NAME=FILE@HOSTS',
    split: /\n/,
    help: "give the guest a placeholder in NAME, and put FILE's value into requests to these hosts (repeats)",
    read: (toPath) =>
      converted(
        (text) => readSecret(text, toPath),
        'must be NAME=FILE@HOST[:PORT], with commas between hosts, as in GH_TOKEN=~/token@github.com',
      ),
    write: ({ name, file, hosts }: SecretSetting) => `${name}=${file}@${hosts.join(',')}`,
    // People put the value itself there.
    show: (text: string) => text.replace(/=[^/~.][^@]*/, '=…'),
  },
  expose: {
    value: 'NAME',
    split: /[\s,]+/,
    help: 'let the guest see the real value of a key that comes from Agor (repeats)',
    read: matching(/^[A-Za-z_]\w*$/, 'must be the name of a variable'),
  },
  usaiFor: {
    value: 'TOOL',
    split: /[\s,]+/,
    help: 'send the model calls of claude-code, codex or both to USAi',
    read: oneOf('claude-code', 'codex'),
  },
  usaiModel: {
    value: 'NAME',
    help: "the model for --usai-for (default: USAi's of the same family)",
    read: matching(/^[^\p{Cc}]{1,200}$/u, 'must be the name of a model'),
  },
} satisfies Record<string, Option>;
