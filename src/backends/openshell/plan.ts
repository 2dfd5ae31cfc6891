import { join } from 'node:path';
import { driverEnv } from '../../base/host-env.ts';
import { digest } from '../../base/ids.ts';
import { orderMounts } from '../../model/mounts.ts';
import type { BackendPlan, SandboxRequest } from '../../model/plan.ts';
import type { Mount } from '../../model/spec.ts';
import { quickStep } from '../../model/step.ts';
import { bothWays } from '../../protocol/job.ts';
import type { Settings } from '../../settings/settings.ts';
import { containerEnv, containerUser, memoryQuantity } from '../container.ts';
import { planNetwork, type UsaiAddress } from '../gate-only.ts';

export const HOST_ALIAS = 'host.openshell.internal';

const SYSTEM = {
  readOnly: ['/usr', '/lib', '/lib64', '/bin', '/sbin', '/etc', '/opt', '/proc', '/sys', '/dev/urandom'],
  writable: ['/tmp', '/dev/null', '/dev/zero', '/dev/tty', '/dev/ptmx', '/dev/pts', '/dev/shm'],
};

/** Which gateway and workspace a call goes to. */
export const GATEWAY_VARIABLES = /^OPENSHELL_(GATEWAY(_ENDPOINT)?|WORKSPACE)$/;

/** It opens the gate's port alone. The channel is TLS with a shared key, which OpenShell's proxy must not open. */
function policyFor(mounts: Mount[], gatePort: number): object {
  const pathsOf = (readOnly: boolean) => mounts.flatMap((mount) => (mount.readOnly === readOnly ? mount.path : []));
  const { uid, gid } = containerUser();
  const gate = {
    name: 'agor-sandbox-gate',
    endpoints: [{ host: HOST_ALIAS, port: gatePort, tls: 'skip' }],
    binaries: [{ path: '**/node' }],
  };
  return {
    version: 1,
    filesystem_policy: {
      include_workdir: false,
      read_only: [...SYSTEM.readOnly, ...pathsOf(true)],
      read_write: [...SYSTEM.writable, ...pathsOf(false)],
    },
    landlock: { compatibility: 'best_effort' },
    process: { run_as_user: String(uid), run_as_group: String(gid) },
    network_policies: { gate },
  };
}

export function planOpenShell(
  request: SandboxRequest,
  program: string,
  settings: Settings,
  usai: UsaiAddress,
): BackendPlan {
  const { runDir, gatePort } = request;
  // OpenShell takes at most 19 characters.
  const name = `agor-${digest(request.name).slice(0, 14)}`;
  const label = `agor-sandbox=${name}`;
  const lasting = request.mounts.find(({ isHome }) => isHome)?.path;
  const [home, policy] = [lasting ?? join(runDir, 'home'), join(runDir, 'policy.yaml')];
  const mounts = orderMounts([...request.mounts, { path: home, readOnly: false }]);
  const binds = {
    mounts: mounts.map(({ path, source = path, readOnly }) => ({
      type: 'bind',
      source,
      target: path,
      read_only: readOnly,
    })),
  };
  const options = {
    name,
    label,
    policy,
    from: settings.image,
    // The gateway reads the part that is for its own driver.
    'driver-config-json': JSON.stringify({ docker: binds, podman: binds }),
    cpu: settings.cpus,
    memory: memoryQuantity(settings),
  };
  const flags = Object.entries(options).flatMap(([flag, value]) => (value === undefined ? [] : [`--${flag}`, value]));
  const create = [
    program,
    'sandbox',
    'create',
    ...flags,
    '--detach',
    '--no-tty',
    '--no-auto-providers',
    '--',
    'sleep',
    'infinity',
  ];
  const step = (...args: string[]) =>
    quickStep(`openshell sandbox ${args[0]}`, [program, 'sandbox', ...args], settings);
  const env = containerEnv(runDir, home);
  const { allow, forwards } = planNetwork(request, usai);
  return {
    mounts,
    allow,
    folders: lasting ? [] : [home],
    files: { [policy]: JSON.stringify(policyFor(mounts, gatePort), null, 2) },
    copies: {},
    env: driverEnv({ variables: GATEWAY_VARIABLES }),
    create: [{ what: 'openshell sandbox create', argv: create, timeoutMs: settings.createTimeout }],
    enter: [
      program,
      'sandbox',
      'exec',
      '--name',
      name,
      '--no-tty',
      '--',
      'env',
      ...Object.entries(env).map((entry) => entry.join('=')),
    ],
    remove: {
      steps: [step('delete', name)],
      // A whole list stops at 100, and a delete can return before the sandbox has gone.
      list: step('list', '--names', '--selector', label),
      listedAs: name,
      retryMs: [500, 1000, 2000, 4000, 8000, 8000],
    },
    hasFastMounts: process.platform === 'linux',
    guest: {
      node: 'node',
      env,
      links: [],
      forwards,
      // From 0.1 there are no proxy variables, and OpenShell catches a direct connection.
      channel: { port: gatePort, routes: bothWays(HOST_ALIAS), isOnlyWay: true },
    },
  };
}
