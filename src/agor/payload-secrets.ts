import { formatHostPort, isWebUrl, urlHostPort } from '../base/hosts.ts';
import type { Say } from '../base/output.ts';
import { KEY_WORD } from '../base/redact.ts';
import { placeholderOf, type Secret } from '../gate/secrets.ts';
import { originAddress } from '../sandbox/allow.ts';
import type { Settings } from '../settings/settings.ts';
import type { Remote } from '../workspace/git.ts';
import { TOOLS } from './tools/tools.ts';

const GITHUB = ['github.com', '*.github.com', '*.githubusercontent.com', '*.githubcopilot.com', 'ghcr.io'];

/** Undefined for an address without TLS, where the gate puts nothing in. */
function hostsOf(name: string, env: Record<string, string>, origin: Remote | undefined): string[] | undefined {
  if (name === 'GITHUB_TOKEN' || name === 'GH_TOKEN') {
    if (origin?.protocol === 'http') return undefined;
    return [...GITHUB, ...(origin ? [formatHostPort(originAddress(origin))] : [])];
  }
  const { hosts = [], baseUrl = '' } = [...TOOLS.values()].find(({ keys }) => keys?.includes(name)) ?? {};
  const url = env[baseUrl];
  if (!url) return hosts;
  return isWebUrl(url) && /^https:/i.test(url) ? [formatHostPort(urlHostPort(url))] : undefined;
}

/** Takes the secrets whose hosts are known out of the variables that a guest is to get, and leaves placeholders. */
export function withPlaceholders(
  given: Record<string, string>,
  { expose, secret }: Settings,
  origin: Remote | undefined,
  say: Say,
) {
  const secrets: Secret[] = [];
  const variables = { ...given };
  for (const [name, value] of Object.entries(given)) {
    if (secret.some((own) => own.name === name)) variables[name] = placeholderOf(name);
    if (variables[name] !== value || expose.includes(name) || value.trim() === '' || value === KEY_WORD) continue;
    const hosts = hostsOf(name, given, origin);
    if (!hosts) say(`warning: the guest gets the real ${name}, because its host is reached without TLS.`);
    if (!hosts?.length) continue;
    secrets.push({ name, hosts, value: value.trim() });
    variables[name] = placeholderOf(name);
  }
  return { variables, secrets };
}
