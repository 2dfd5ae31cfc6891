import { dirname } from 'node:path';
import { Exit, Failure } from '../../base/failure.ts';
import { findNode } from '../../base/node.ts';
import { contains, realPath, which } from '../../base/paths.ts';
import { orderMounts } from '../../model/mounts.ts';
import type { BackendPlan, SandboxRequest } from '../../model/plan.ts';
import { RESOLVER_FILE } from '../../protocol/catch.ts';
import { privatePaths } from '../../settings/paths.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Backend, Driver } from '../driver.ts';
import { directForwards, gateOnly, planNetwork, type UsaiAddress } from '../gate-only.ts';
import { type CgroupPlan, cgroupRemoval, planCgroup } from './cgroup.ts';
import { findCgroupPlace } from './cgroup-place.ts';
import { checkLimits, checkLocal } from './checks.ts';
import { type JailPlan, ownFolders } from './jail-plan.ts';
import { findNsenter, findPrograms } from './shared-network.ts';
import { GUEST_PATH, GUEST_SHELL, nodePaths, systemPaths } from './system.ts';
import { ownNames } from './system-files.ts';

const SEPARATE_NETWORKS =
  'the commands of a box cannot reach each other, because this host lacks nsenter or /proc/PID/task/PID/children, or AppArmor confines bubblewrap.';

function hostProblems(): Failure[] {
  if (process.platform !== 'linux')
    return [new Failure(Exit.setup, 'the local backend needs Linux.', 'Use --backend msb or sbx.')];
  const install = `Run "sudo apt-get install -y bubblewrap", or your system's equivalent.`;
  return which('bwrap') ? [] : [new Failure(Exit.setup, 'the local backend needs bubblewrap.', install)];
}

/** Short, because programs such as gpg keep sockets there, and a socket's whole path has at most 107 bytes. */
function guestHome({ mounts, links }: SandboxRequest): string {
  const usual = '/home/agent';
  const isTaken = [...mounts, ...links].some(({ path }) => contains(usual, path) || contains(path, usual));
  return isTaken ? '/run/home' : usual;
}

function planLocal(request: SandboxRequest, settings: Settings, usai: UsaiAddress, cgroup?: CgroupPlan): BackendPlan {
  const node = findNode();
  const { home, tmp, varTmp } = ownFolders(request.runDir);
  const { allow, forwards } = planNetwork(request, usai);
  const system = systemPaths();
  const isSystem = (path: string) => system.some((folder) => contains(folder, path));
  const tools = nodePaths(node.path).filter((path) => !isSystem(path));
  const mounts = orderMounts([...request.mounts, ...tools.map((path) => ({ path, readOnly: true }))]);
  const secrets = privatePaths(settings).flatMap(([, path]) => (path === undefined ? [] : realPath(path)));
  const programs = findPrograms();
  const named = [...(usai ? [usai] : []), ...request.allow, ...request.stored];
  const jail: JailPlan = {
    programs,
    hidden: [...new Set(secrets.filter(isSystem))],
    cgroup,
  };
  return {
    mounts,
    allow,
    folders: [home, tmp, varTmp],
    files: {},
    copies: {},
    env: cgroup?.manager?.env ?? {},
    create: [],
    enter: [],
    remove: cgroup && cgroupRemoval(cgroup, request.name, settings),
    own: jail,
    hasFastMounts: true,
    takesBinds: true,
    guest: {
      node: node.path,
      env: {
        HOME: guestHome({ ...request, mounts }),
        PATH: [...new Set([dirname(node.path), ...GUEST_PATH])].join(':'),
        TMPDIR: '/tmp',
        LANG: 'C.UTF-8',
        ...(process.env.TZ && { TZ: process.env.TZ }),
        USER: 'agent',
        LOGNAME: 'agent',
        // Without it, Claude Code would run its commands in zsh wherever that is installed.
        SHELL: GUEST_SHELL,
        // fakeroot would try a real chown, and take the answer for an id that is not mapped as a failure.
        FAKEROOTDONTTRYCHOWN: '1',
      },
      links: [],
      forwards: [...forwards, ...directForwards(named, programs.catcher !== undefined, ownNames())],
      resolverFile: RESOLVER_FILE,
    },
  };
}

export async function openLocal(driver: Driver, settings: Settings, usesUsai: boolean): Promise<Backend> {
  const place = await findCgroupPlace(settings);
  const cgroup = place && !(place instanceof Failure) ? planCgroup(place, settings) : undefined;
  const { common, usai, secrets } = gateOnly('local', settings, usesUsai);
  const backend: Backend = {
    ...common,
    driver,
    problems: [...hostProblems(), ...(place instanceof Failure ? [place] : []), ...common.problems],
    notes: findNsenter() ? [] : [SEPARATE_NETWORKS],
    checkHost: async () => [...(await checkLocal(backend, settings)), ...(cgroup ? [checkLimits(cgroup)] : [])],
    // By that name a connection passes the gate, where the guest's loopback does not.
    hostRoutes: [...common.hostRoutes, { host: 'host.docker.internal', proxied: false }],
    spec: { secrets },
    plan: (request) => planLocal(request, settings, usai, cgroup),
  };
  return backend;
}
