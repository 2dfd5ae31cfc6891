import { KEY_WORD } from '../base/redact.ts';
import { boundTo, placeholderOf, type Secret } from '../model/secrets.ts';
import { formatHostPort, isWebUrl } from '../net/hosts.ts';
import { originAddress, type Remote } from '../repo/git.ts';
import type { Settings } from '../settings/settings.ts';
import { GITHUB_HOSTS, TOOLS } from './tools.ts';

type Binding = Pick<Secret, 'hosts' | 'isCleartext'>;

/** Where the value of a variable may be sent. There is nowhere for one that is not a known key. */
export function bindingsOf(name: string, env: Record<string, string>, origin?: Remote): Binding[] {
  if (name === 'GITHUB_TOKEN' || name === 'GH_TOKEN') {
    const own = origin && { hosts: [formatHostPort(originAddress(origin))], isCleartext: origin.protocol === 'http' };
    return [{ hosts: GITHUB_HOSTS }, ...(own ? [own] : [])];
  }
  const tool = [...TOOLS.values()].find(({ keys }) => keys?.includes(name));
  if (!tool) return [];
  const saved = env[tool.baseUrl ?? ''] ?? '';
  return [isWebUrl(saved) ? boundTo(saved) : { hosts: tool.keyHosts ?? tool.hosts }];
}

/** Takes the secrets whose hosts are known out of the variables that a guest is to get, and leaves placeholders. */
export function withPlaceholders(given: Record<string, string>, { expose, secret }: Settings, origin?: Remote) {
  const secrets: Secret[] = [];
  const variables = { ...given };
  for (const [name, value] of Object.entries(given)) {
    if (secret.some((own) => own.name === name)) variables[name] = placeholderOf(name);
    if (variables[name] !== value || expose.includes(name) || value.trim() === '' || value === KEY_WORD) continue;
    for (const binding of bindingsOf(name, given, origin)) {
      secrets.push({ ...binding, name, value: value.trim() });
      variables[name] = placeholderOf(name);
    }
  }
  return { variables, secrets };
}
