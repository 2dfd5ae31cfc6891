// acq's secret store, and the rows of sbx's proxy, which are a second place that only a terminal can fill.
import { existsSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { acqFolder, Failure, put, readIfThere } from './state.js';

export const fileName = (scope, service) => ['acq', scope, service].filter(Boolean).join('.');

export function openStore(state) {
  const { ACQ_SECRET_STORE_DIR: chosen } = process.env;
  const locked = state.options.lockedKeyring && !chosen;
  const folder = chosen || acqFolder('DATA', 'secrets');
  const meta = chosen ? join(chosen, 'meta') : acqFolder('DATA', 'secret-meta');
  const folders = chosen ? [folder] : [folder, state.path('preset-store')];
  // Dots separate the parts of a file's name, so a scope with one cannot be stored.
  const usable = (scope, service) => !locked && !/[./]/.test(`${scope}${service}`);
  const paths = (scope, service) =>
    (usable(scope, service) ? folders : []).map((f) => join(f, fileName(scope, service)));
  const get = (scope, service) => paths(scope, service).map(readIfThere).find(Boolean);
  const row = (scope, service) => readIfThere(state.path('sbx-proxy', fileName(scope, service)));

  function write(path, value) {
    state.append('secret-files', path);
    put(path, value, 0o600);
  }

  return {
    row,
    resolve: (scope, service) => get(scope, service) ?? get('', service),
    resolveRow: (scope, service) => row(scope, service) ?? row('', service),
    setRow: (scope, service, value) => write(state.path('sbx-proxy', fileName(scope, service)), value),
    removeRow: (scope, service) => rmSync(state.path('sbx-proxy', fileName(scope, service)), { force: true }),
    set(scope, service, value, binding) {
      if (!usable(scope, service)) throw new Failure(`could not store the ${service} secret`);
      write(join(folder, fileName(scope, service)), value);
      if (binding) write(join(meta, fileName(scope, service)), JSON.stringify({ scope, service, ...binding }));
    },
    remove(scope, service) {
      if (!usable(scope, service)) return;
      for (const path of [...paths(scope, service), join(meta, fileName(scope, service))]) {
        rmSync(path, { force: true });
      }
    },
    customBindings(scope) {
      const all = existsSync(meta) ? readdirSync(meta).map((name) => JSON.parse(readIfThere(join(meta, name)))) : [];
      return all.filter((binding) => !binding.scope || binding.scope === scope);
    },
  };
}

/** On sbx a USAi key counts only if both acq's store and the proxy have one. */
export function hasSecret(store, backend, scope, service) {
  if (!store.resolve(scope, service)) return false;
  return backend === 'msb' || service !== 'usai' || Boolean(store.resolveRow(scope, service));
}

/** Every credential that a new sandbox gets, asked for or not, as `{VARIABLE: value}`. */
export function boundSecrets(store, backend, name) {
  const { USAI_API_KEY, GITHUB_TOKEN, GH_TOKEN } = backend === 'msb' ? process.env : {};
  const find = backend === 'msb' ? store.resolve : store.resolveRow;
  const entries = [
    ['USAI_API_KEY', find(name, 'usai') || USAI_API_KEY],
    ['GITHUB_TOKEN', find(name, 'github') || GITHUB_TOKEN || GH_TOKEN],
    ...store.customBindings(name).map(({ env, service }) => [env, find(name, service)]),
  ];
  return Object.fromEntries(entries.filter(([, value]) => value));
}
