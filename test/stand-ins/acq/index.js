// A stand-in for acq that keeps the real program's traps. Its "VM" is a bubblewrap jail (vm/).
import { existsSync, mkdirSync, rmSync } from 'node:fs';
import { delimiter, join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { addFault } from './faults.js';
import { MSB_SCRIPT } from './msb-options.js';
import { writePrograms } from './programs.js';
import { isRunning, openState, put } from './state.js';
import { listMachines, removeMachine } from './vm/machine.js';

const BACKENDS = ['msb', 'sbx'];
const BALANCED_HOSTS = `# A short list in the shape of acq's own.
**.github.com:443
github.com:443
api.anthropic.com:443
registry.npmjs.org:443
pypi.org:443 # a trailing comment

deb.debian.org:80
`;

const quote = (word) => `'${word.replaceAll("'", "'\\''")}'`;

export function findBwrap() {
  const candidates = (process.env.PATH ?? '').split(delimiter).map((folder) => join(folder, 'bwrap'));
  const found = [...candidates, '/usr/bin/bwrap'].find(existsSync);
  if (!found) throw new Error('The acq stand-in needs bubblewrap.');
  return found;
}

// The real acq is a shell script, which Node's variables do not affect. NODE_OPTIONS is kept only for calls().
function script(dir) {
  const main = join(dir, 'programs', 'main.cjs');
  return `#!/bin/sh
given_node_options=\${NODE_OPTIONS-}
unset NODE_OPTIONS NODE_V8_COVERAGE
exec ${quote(process.execPath)} -- ${quote(main)} ${quote(dir)} "$given_node_options" "$@"
`;
}

async function destroy(state) {
  const running = () => state.read('processes').filter(isRunning);
  for (let left = running(); left.length > 0; left = running()) {
    for (const identity of left) {
      try {
        process.kill(Number.parseInt(identity, 10), 'SIGKILL');
      } catch (error) {
        if (error.code !== 'ESRCH') throw error;
      }
    }
    await sleep(10);
  }
  const parents = BACKENDS.map(state.machines);
  await Promise.all(parents.flatMap((parent) => listMachines(parent).map((name) => removeMachine(join(parent, name)))));
}

/**
 * Options:
 * - `backend`: what is installed: 'msb', 'sbx', 'both' or 'none'.
 * - `globalKey`: a USAi key set earlier at a terminal. It counts as part of the default store under any HOME, is
 *   hidden by ACQ_SECRET_STORE_DIR, and is not listed by secrets().
 * - `cannotMount`: the guest's sudo cannot mount or unmount, as in a container with no privileges.
 * - `ignoresPorts`, `extraPorts`: any rule for the host also opens these ports.
 * - `lockedKeyring`: the host has secret-tool but no usable keyring, so the default store cannot be used.
 * - `msbVersion`, `nodeVersion`: what msb and the image's Node say that they are.
 * - `hasHostIds`: the image's agent already has the ids of the host's user.
 * - `ignoresPath`: acq finds msb in some other way than by PATH.
 * - `otherIsLoggedOut`: `secret set` stores the secret, and then fails to pass it on to the other backend.
 * - `cannotPull`: the backend's create fails, and acq exits 0 all the same.
 * - `oldAwk`: the host's awk has no interval expressions, so kit files with a mode are skipped.
 */
export function installAcq(
  folder,
  { backend = 'msb', globalKey, extraPorts = [], msbVersion = '0.6.18', ...options } = {},
) {
  const dir = resolve(folder);
  const installed = { both: BACKENDS, none: [] }[backend] ?? [backend];
  writePrograms(join(dir, 'programs'));
  put(join(dir, 'acq'), script(dir), 0o755);
  put(join(dir, 'backends/msb'), MSB_SCRIPT(msbVersion), 0o755);
  put(join(dir, 'acq.backends/msb-balanced-hosts.txt'), BALANCED_HOSTS);
  put(join(dir, 'acq.state/options.json'), JSON.stringify({ ...options, msbVersion, installed, bwrap: findBwrap() }));
  const state = openState(dir);
  mkdirSync(state.path('turns'), { recursive: true });
  if (globalKey) {
    put(state.path('preset-store/acq.usai'), globalKey, 0o600);
    put(state.path('sbx-proxy/acq.usai'), globalKey, 0o600);
  }
  let destroyed = false;
  let ports;
  const acq = {
    bin: join(dir, 'acq'),
    calls: () => state.read('calls'),
    sandboxes: () => BACKENDS.map(state.machines).flatMap(listMachines),
    created: () => state.read('created'),
    secrets: () => [...new Set(state.read('secret-files'))].filter(existsSync),
    fault: (fault) => addFault(state, fault),
    clearFaults: () => rmSync(state.path('faults.jsonl'), { force: true }),
    /** Counts calls made since the step's latest fault(), or all calls if it has had none. */
    async reached(step) {
      while (!destroyed && !existsSync(state.path('reached', step))) await sleep(10);
    },
    destroy() {
      destroyed = true;
      return destroy(state);
    },
    get extraPorts() {
      return ports;
    },
    set extraPorts(list) {
      ports = list;
      put(state.path('extra-ports.json'), JSON.stringify(list.map(Number)));
    },
  };
  acq.extraPorts = extraPorts;
  return acq;
}
