import * as ini from 'ini';
import * as toml from 'smol-toml';
import * as z from 'zod/mini';
import { someText } from '../../base/json.ts';
import { address, hostsOf, inConfigHome, type Mirror, type Read, together, withoutLogin } from './mirror.ts';

const UV_VARIABLES = ['UV_DEFAULT_INDEX', 'UV_INDEX_URL', 'UV_INDEX', 'UV_EXTRA_INDEX_URL'];
const uvAddresses = z.partial(z.object({ 'index-url': address, 'extra-index-url': z.array(address) }));
const uvIndex = z.partial(
  z.object({ name: z.string(), url: address, default: z.boolean(), explicit: z.boolean(), format: z.string() }),
);
const UV_PREFERENCES =
  'exclude-newer exclude-newer-package resolution prerelease fork-strategy index-strategy no-build'.split(' ');
const uvPreferences = Object.fromEntries(UV_PREFERENCES.map((key) => [key, z.unknown()]));
const uvSchema = z.partial(z.extend(uvAddresses, { index: z.array(uvIndex), pip: uvAddresses, ...uvPreferences }));

function wordsOf(text = ''): string[] {
  return text.split(/\s+/).filter(Boolean).map(withoutLogin);
}

function asVariables(lists: [name: string, words: string[]][]): Record<string, string> {
  return Object.fromEntries(lists.flatMap(([name, words]) => (words.length > 0 ? [[name, words.join(' ')]] : [])));
}

/** uv writes its index and options into uv.lock, so it must have those that it has on the host. Only `uv pip` falls back on pip's. */
function uv(read: Read, env: NodeJS.ProcessEnv, ofPip: string | undefined): Mirror {
  const written =
    read([env.UV_CONFIG_FILE, inConfigHome(env, 'uv/uv.toml'), '/etc/uv/uv.toml'], toml.parse, uvSchema) ?? {};
  const chosen = UV_VARIABLES.map((name): [string, string[]] => [name, wordsOf(env[name])]);
  const own = hostsOf([
    ...[written, written.pip].flatMap((part) => [part?.['index-url'], ...(part?.['extra-index-url'] ?? [])]),
    ...(written.index ?? []).map(({ url }) => url),
    ...chosen.flatMap(([, words]) => words.map((word) => word.replace(/^[\w.-]+=/, ''))),
  ]);
  const preferences = Object.entries(written).filter(([key]) => UV_PREFERENCES.includes(key));
  const kept = own.length > 0 ? written : { ...Object.fromEntries(preferences), pip: { 'index-url': ofPip } };
  return {
    hosts: own.length > 0 ? own : hostsOf([ofPip]),
    env: asVariables(chosen),
    hasPreferences: preferences.length > 0,
    files: [{ path: '~/.config/uv/uv.toml', text: toml.stringify(kept), isDefault: true }],
  };
}

export function pypi(read: Read, env: NodeJS.ProcessEnv): Mirror {
  const section = z.catch(z.record(z.string(), someText), {});
  // pip continues a value on indented lines.
  const parse = (text: string) => ini.parse(text.replace(/\r?\n[ \t]+(?=https?:)/g, ' '));
  const files = ['/etc/pip.conf', '~/.pip/pip.conf', inConfigHome(env, 'pip/pip.conf'), env.PIP_CONFIG_FILE];
  const sections = files.flatMap((file) =>
    Object.values(read([file], parse, z.object({ global: section, install: section })) ?? {}),
  );
  const asVariable = (key: string) => `PIP_${key.replaceAll('-', '_').toUpperCase()}`;
  const textOf = (key: string): string | undefined => {
    const written = sections.flatMap(Object.entries).findLast(([name]) => asVariable(name) === asVariable(key));
    return env[asVariable(key)] ?? written?.[1];
  };
  const setting = (key: string) => wordsOf(textOf(key));
  const [index, extra] = [setting('index-url').slice(0, 1), setting('extra-index-url')];
  const variables = asVariables([
    ['PIP_INDEX_URL', index],
    ['PIP_EXTRA_INDEX_URL', extra],
    ['PIP_TRUSTED_HOST', setting('trusted-host')],
  ]);
  const own = { hosts: hostsOf([...index, ...extra]), env: variables };
  return { ...together(own, uv(read, env, index[0])), caFile: textOf('cert') };
}
