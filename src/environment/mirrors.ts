import { existsSync } from 'node:fs';
import { XMLBuilder, XMLParser } from 'fast-xml-parser';
import * as ini from 'ini';
import * as toml from 'smol-toml';
import { readText } from '../base/files.ts';
import type { HostPort } from '../base/hosts.ts';
import { isWebUrl, urlHostPort } from '../base/hosts.ts';
import { someText } from '../base/json.ts';
import type { Say } from '../base/output.ts';
import { expandPath } from '../base/paths.ts';
import { optionalText } from '../base/record.ts';
import * as z from '../base/zod.ts';
import type { HomeFile } from '../guest/job.ts';

/* The package registries that the host's own tools are set to use. Only their addresses are passed on. */

export interface Mirror {
  hosts: HostPort[];
  env?: Record<string, string>;
  files?: HomeFile[];
}

/** Reads the first of these files that exists. */
type Read = <T>(
  paths: (string | undefined)[],
  parse: (text: string) => unknown,
  schema: z.ZodMiniType<T>,
) => T | undefined;

function withoutLogin(address: string): string {
  return address.replace(/(?<=:\/\/)[^/\s]*@/, '');
}

function hostsOf(addresses: (string | undefined)[]): HostPort[] {
  const urls = addresses.map((address = '') => address.replace(/^sparse\+/, ''));
  return urls.filter(isWebUrl).map(urlHostPort);
}

function npm(read: Read, env: NodeJS.ProcessEnv): Mirror {
  const written = read(
    [env.npm_config_userconfig, env.NPM_CONFIG_USERCONFIG, '~/.npmrc'],
    ini.parse,
    z.record(z.string(), someText),
  );
  const chosen = env.npm_config_registry || env.NPM_CONFIG_REGISTRY;
  const entries = Object.entries({ ...written, ...(chosen && { registry: chosen }) }).flatMap(([key, value = '']) =>
    /^(@[\w.-]+:)?registry$/.test(key) && isWebUrl(value) ? [[key, withoutLogin(value)] as const] : [],
  );
  const registries = Object.fromEntries(entries);
  const others = ['YARN_NPM_REGISTRY_SERVER', 'COREPACK_NPM_REGISTRY'].map((name) => [
    name,
    registries.registry?.replace(/\/$/, ''),
  ]);
  return {
    hosts: hostsOf(Object.values(registries)),
    env: registries.registry ? Object.fromEntries(others) : {},
    files: [{ path: '~/.npmrc', text: ini.stringify(registries), adds: true }],
  };
}

function pypi(read: Read, env: NodeJS.ProcessEnv): Mirror {
  const section = z.catch(z.record(z.string(), someText), {});
  // pip continues a value on indented lines.
  const parse = (text: string) => ini.parse(text.replace(/\r?\n[ \t]+(?=https?:)/g, ' '));
  const files = ['/etc/pip.conf', '~/.pip/pip.conf', '~/.config/pip/pip.conf', env.PIP_CONFIG_FILE];
  const sections = files.flatMap((file) =>
    Object.values(read([file], parse, z.object({ global: section, install: section })) ?? {}),
  );
  const setting = (key: string) => {
    const name = key.replaceAll('-', '_');
    const written = sections.flatMap((values) => values[key] ?? values[name] ?? []).at(-1);
    return (env[`PIP_${name.toUpperCase()}`] ?? written ?? '').split(/\s+/).filter(Boolean).map(withoutLogin);
  };
  const [index, extra, trusted] = [setting('index-url'), setting('extra-index-url'), setting('trusted-host')];
  const forUv = withoutLogin(env.UV_DEFAULT_INDEX ?? env.UV_INDEX_URL ?? index[0] ?? '');
  const variables = {
    PIP_INDEX_URL: index[0],
    PIP_EXTRA_INDEX_URL: extra.join(' '),
    PIP_TRUSTED_HOST: trusted.join(' '),
    UV_DEFAULT_INDEX: forUv,
  };
  return {
    hosts: hostsOf([...index, ...extra, forUv]),
    env: Object.fromEntries(Object.entries(variables).flatMap(([name, value]) => (value ? [[name, value]] : []))),
  };
}

function cargo(read: Read, env: NodeJS.ProcessEnv): Mirror {
  const address = z.pipe(z.string(), z.transform(withoutLogin));
  const source = z.record(z.string(), z.object({ 'replace-with': optionalText, registry: z.optional(address) }));
  const registries = z.record(z.string(), z.object({ index: z.optional(address) }));
  const files = ['config.toml', 'config'].map((name) => `${env.CARGO_HOME ?? '~/.cargo'}/${name}`);
  const kept = read(files, toml.parse, z.partial(z.object({ source, registries }))) ?? {};
  const addresses = [
    ...Object.values(kept.source ?? {}).map(({ registry }) => registry),
    ...Object.values(kept.registries ?? {}).map(({ index }) => index),
  ];
  return { hosts: hostsOf(addresses), files: [{ path: '~/.cargo/config.toml', text: toml.stringify(kept) }] };
}

function go(read: Read, env: NodeJS.ProcessEnv): Mirror {
  const written = { ...read([env.GOENV, '~/.config/go/env'], ini.parse, z.record(z.string(), someText)), ...env };
  const proxies = (written.GOPROXY ?? '')
    .split(/(?=[,|])/)
    .map(withoutLogin)
    .join('');
  const others = ['GOSUMDB', 'GONOSUMDB', 'GOPRIVATE', 'GONOPROXY'].flatMap((name) =>
    written[name] ? [[name, written[name]]] : [],
  );
  return { hosts: hostsOf(proxies.split(/[,|]/)), env: { GOPROXY: proxies, ...Object.fromEntries(others) } };
}

function maven(read: Read): Mirror {
  const parser = new XMLParser({ parseTagValue: false, isArray: (name) => name === 'mirror' });
  const entry = z.object({
    id: optionalText,
    mirrorOf: z.string(),
    url: z.pipe(z.string(), z.transform(withoutLogin)),
  });
  const mirrors = z.catch(z.object({ mirror: z.array(entry) }), { mirror: [] });
  const kept = read(
    ['~/.m2/settings.xml'],
    (text) => parser.parse(text),
    z.object({ settings: z.object({ mirrors }) }),
  );
  return {
    hosts: hostsOf(kept?.settings.mirrors.mirror.map(({ url }) => url) ?? []),
    files: [{ path: '~/.m2/settings.xml', text: new XMLBuilder().build(kept ?? {}) }],
  };
}

/** By preset. A manager that has no mirror is left out. */
export function findMirrors(home: string, say: Say): Map<string, Mirror> {
  const read: Read = (paths, parse, schema) => {
    const file = paths.flatMap((path) => (path ? expandPath(path, home, '.') : [])).find((path) => existsSync(path));
    try {
      return file === undefined ? undefined : schema.parse(parse(readText(file) ?? ''));
    } catch {
      say(`warning: ${file} cannot be read, so the sandbox does not use its mirrors. Correct it.`);
      return undefined;
    }
  };
  const found = Object.entries({ npm, pypi, cargo, go, maven }).map(
    ([preset, find]) => [preset, find(read, process.env)] as const,
  );
  return new Map(found.filter(([, { hosts }]) => hosts.length > 0));
}
