import { existsSync } from 'node:fs';
import { XMLBuilder, XMLParser } from 'fast-xml-parser';
import * as ini from 'ini';
import * as toml from 'smol-toml';
import * as z from 'zod/mini';
import { readText } from '../../base/files.ts';
import { someText } from '../../base/json.ts';
import type { Say } from '../../base/output.ts';
import { expandPath } from '../../base/paths.ts';
import { optionalText } from '../../base/record.ts';
import type { ToolAuthority } from '../../model/rules.ts';
import { formatHostPort } from '../../net/hosts.ts';
import { PRESETS } from '../../settings/presets.ts';
import { address, hostsOf, inConfigHome, isUsed, type Mirror, type Read, withoutLogin } from './mirror.ts';
import { npm } from './npm.ts';
import { pypi } from './pypi.ts';

function cargo(read: Read, env: NodeJS.ProcessEnv): Mirror {
  const source = z.record(z.string(), z.object({ 'replace-with': optionalText, registry: z.optional(address) }));
  const registries = z.record(z.string(), z.object({ index: z.optional(address) }));
  const files = ['config.toml', 'config'].map((name) => `${env.CARGO_HOME ?? '~/.cargo'}/${name}`);
  const schema = z.partial(z.object({ source, registries, http: z.object({ cainfo: optionalText }) }));
  const { http, ...written } = read(files, toml.parse, schema) ?? {};
  // A source with neither key is a folder of the host, or a git repository. Cargo refuses what is left of one.
  const sources = Object.entries(written.source ?? {});
  const lost = sources.flatMap(([name, keys]) => (Object.keys(keys).length === 0 ? name : []));
  const usable = sources.filter(([name, keys]) => !lost.includes(keys['replace-with'] ?? name));
  const kept = { ...written, source: Object.fromEntries(usable) };
  const addresses = [
    ...usable.map(([, { registry }]) => registry),
    ...Object.values(kept.registries ?? {}).map(({ index }) => index),
  ];
  return {
    hosts: hostsOf(addresses),
    files: [{ path: '~/.cargo/config.toml', text: toml.stringify(kept) }],
    caFile: env.CARGO_HTTP_CAINFO || http?.cainfo,
  };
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
  const hosts = hostsOf(proxies.split(/[,|]/));
  return { hosts, env: { ...(hosts.length > 0 && { GOPROXY: proxies }), ...Object.fromEntries(others) } };
}

function maven(read: Read): Mirror {
  const parser = new XMLParser({ parseTagValue: false, isArray: (name) => name === 'mirror' });
  const entry = z.object({
    id: optionalText,
    mirrorOf: z.string(),
    url: address,
    blocked: optionalText,
  });
  const mirrors = z.catch(z.object({ mirror: z.array(entry) }), { mirror: [] });
  const kept = read(
    ['~/.m2/settings.xml'],
    (text) => parser.parse(text),
    z.object({ settings: z.object({ mirrors }) }),
  );
  // Maven's stock settings block plain HTTP by a mirror at 0.0.0.0, which must not open that port of the host.
  const open = kept?.settings.mirrors.mirror.filter(({ blocked }) => blocked?.toLowerCase() !== 'true');
  return {
    hosts: hostsOf(open?.map(({ url }) => url) ?? []),
    files: [{ path: '~/.m2/settings.xml', text: new XMLBuilder().build(kept ?? {}) }],
  };
}

/** By preset. A manager with no mirror and no preferences gets no file. It may have variables, as go's GOPRIVATE. */
export function findMirrors(home: string, say: Say): Map<string, Mirror & { authority?: ToolAuthority }> {
  const read: Read = (paths, parse, schema) => {
    const file = paths.flatMap((path) => (path ? expandPath(path, home, '.') : [])).find((path) => existsSync(path));
    try {
      return file === undefined ? undefined : schema.parse(parse(readText(file) ?? ''));
    } catch {
      say(`warning: ${file} cannot be read, so the sandbox does not use its mirrors. Correct it.`);
      return undefined;
    }
  };
  return new Map(
    Object.entries({ npm, pypi, cargo, go, maven }).map(([preset, find]) => {
      const mirror = find(read, process.env);
      const { hosts, caFile } = mirror;
      const reached = [...(PRESETS[preset] ?? []), ...hosts.map(formatHostPort)];
      const authority = caFile ? { file: expandPath(caFile, home, home), hosts: reached } : undefined;
      return [preset, { ...mirror, files: isUsed(mirror) ? mirror.files : [], authority }];
    }),
  );
}
