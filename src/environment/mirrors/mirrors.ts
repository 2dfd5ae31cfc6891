import { existsSync } from 'node:fs';
import { XMLBuilder, XMLParser } from 'fast-xml-parser';
import * as ini from 'ini';
import * as toml from 'smol-toml';
import { readText } from '../../base/files.ts';
import { someText } from '../../base/json.ts';
import type { Say } from '../../base/output.ts';
import { expandPath } from '../../base/paths.ts';
import { optionalText } from '../../base/record.ts';
import * as z from '../../base/zod.ts';
import { address, hostsOf, inConfigHome, type Mirror, type Read, withoutLogin } from './mirror.ts';
import { npm } from './npm.ts';
import { pypi } from './pypi.ts';

function cargo(read: Read, env: NodeJS.ProcessEnv): Mirror {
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
  const written = {
    ...read([env.GOENV, inConfigHome(env, 'go/env')], ini.parse, z.record(z.string(), someText)),
    ...env,
  };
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
    url: address,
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
