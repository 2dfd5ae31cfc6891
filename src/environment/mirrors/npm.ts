import * as ini from 'ini';
import * as z from 'zod/mini';
import { someText } from '../../base/json.ts';
import { parseYamlText } from '../../base/yaml.ts';
import { isWebUrl } from '../../net/hosts.ts';
import { address, hostsOf, type Mirror, type Read, together, withoutLogin } from './mirror.ts';

/** npm's, and then those of pnpm 10. */
const PREFERENCES = `save-exact save-prefix legacy-peer-deps strict-peer-deps engine-strict ignore-scripts package-lock
  lockfile-version omit-lockfile-registry-resolved replace-registry-host install-strategy install-links before
  min-release-age audit fund strict-ssl
  auto-install-peers strict-peer-dependencies node-linker shamefully-hoist minimum-release-age`.split(/\s+/);

/** The library reads true and false as such. */
const npmValue = z.union([z.pipe(z.boolean(), z.transform(String)), someText]);

const yarnServer = z.partial(z.object({ npmRegistryServer: address }));
const yarnSchema = z.partial(
  z.extend(yarnServer, {
    npmScopes: z.record(z.string(), yarnServer),
    unsafeHttpWhitelist: z.union([z.string(), z.array(z.string())]),
  }),
);

/** Yarn 2 and later read no npmrc. They get npm's registry if the host has named none for them. */
function yarn(read: Read, env: NodeJS.ProcessEnv, ofNpm: string | undefined): Mirror {
  const written = read(['~/.yarnrc.yml'], (text) => parseYamlText(text) ?? {}, yarnSchema);
  const kept = { npmRegistryServer: ofNpm, ...written };
  const chosen = withoutLogin(env.YARN_NPM_REGISTRY_SERVER ?? '');
  const servers = [kept, ...Object.values(kept.npmScopes ?? {})].map(({ npmRegistryServer }) => npmRegistryServer);
  return {
    hosts: hostsOf([chosen, ...servers]),
    env: chosen ? { YARN_NPM_REGISTRY_SERVER: chosen } : {},
    files: [{ path: '~/.yarnrc.yml', text: JSON.stringify(kept), isDefault: true }],
  };
}

export function npm(read: Read, env: NodeJS.ProcessEnv): Mirror {
  const written = read(
    [env.npm_config_userconfig, env.NPM_CONFIG_USERCONFIG, '~/.npmrc'],
    ini.parse,
    z.record(z.string(), npmValue),
  );
  const chosen = env.npm_config_registry || env.NPM_CONFIG_REGISTRY;
  const entries = Object.entries({ ...written, ...(chosen && { registry: chosen }) }).flatMap(([key, value = '']) =>
    /^(@[\w.-]+:)?registry$/.test(key) && isWebUrl(value) ? [[key, withoutLogin(value)] as const] : [],
  );
  const registries = Object.fromEntries(entries);
  const preferences = Object.entries(written ?? {}).filter(([key, value]) => value && PREFERENCES.includes(key));
  const registry = registries.registry?.replace(/\/$/, '');
  const own: Mirror = {
    hosts: hostsOf(Object.values(registries)),
    env: registry ? { COREPACK_NPM_REGISTRY: registry } : {},
    files: [
      { path: '~/.npmrc', text: ini.stringify({ ...registries, ...Object.fromEntries(preferences) }), adds: true },
    ],
    hasPreferences: preferences.length > 0,
  };
  const caFile = env.npm_config_cafile || env.NPM_CONFIG_CAFILE || written?.cafile;
  return { ...together(own, yarn(read, env, registry)), caFile };
}
