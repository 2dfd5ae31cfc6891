import { formatHostPort, isWebUrl, urlHostPort } from '../base/hosts.ts';
import type { Say } from '../base/output.ts';
import type { Secret } from '../gate/secrets.ts';
import { KEY_WORD, placeholderOf } from '../gate/secrets.ts';
import { originAddress } from '../sandbox/allow.ts';
import type { Settings } from '../settings/settings.ts';
import type { Remote } from '../workspace/git.ts';

const GITHUB = ['github.com', '*.github.com', '*.githubusercontent.com', '*.githubcopilot.com', 'ghcr.io'];

/** Each provider's variables, its API, and the variable that can name another address for it. */
const PROVIDERS: [names: string[], host: string, baseUrl: string][] = [
  [['ANTHROPIC_API_KEY', 'ANTHROPIC_AUTH_TOKEN', 'CLAUDE_CODE_OAUTH_TOKEN'], 'api.anthropic.com', 'ANTHROPIC_BASE_URL'],
  [['OPENAI_API_KEY', 'CODEX_API_KEY'], 'api.openai.com', 'OPENAI_BASE_URL'],
  [['GEMINI_API_KEY'], 'generativelanguage.googleapis.com', 'GOOGLE_GEMINI_BASE_URL'],
];

/** Undefined for an address without TLS, where the gate puts nothing in. */
function hostsOf(name: string, env: Record<string, string>, origin: Remote | undefined): string[] | undefined {
  if (name === 'GITHUB_TOKEN' || name === 'GH_TOKEN') {
    if (origin?.protocol === 'http') return undefined;
    return [...GITHUB, ...(origin ? [formatHostPort(originAddress(origin))] : [])];
  }
  const [, host, variable = ''] = PROVIDERS.find(([names]) => names.includes(name)) ?? [];
  const url = env[variable];
  if (!url) return host ? [host] : [];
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
