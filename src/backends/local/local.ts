import { isIP } from 'node:net';
import { dirname, join } from 'node:path';
import { Exit, Failure } from '../../base/failure.ts';
import { formatHostPort, type HostPort, isThisHost, urlHostPort } from '../../base/hosts.ts';
import { findNode } from '../../base/node.ts';
import { contains, realPath, which } from '../../base/paths.ts';
import { readKeyFile } from '../../gate/key-file.ts';
import { bothWays, type Forward } from '../../guest/job.ts';
import type { BackendPlan, Endpoint, SandboxRequest } from '../../sandbox/plan.ts';
import type { Settings } from '../../settings/settings.ts';
import { orderMounts, privatePaths } from '../../workspace/mounts.ts';
import type { Backend, Driver } from '../driver.ts';
import type { JailPlan } from './jail-plan.ts';
import { findNsenter } from './shared-network.ts';
import { GUEST_PATH, nodePaths, systemPaths } from './system.ts';

const SEPARATE_NETWORKS =
  'the commands of a box cannot reach each other, because nsenter is missing or AppArmor confines bubblewrap.';

function hostProblems(settings: Settings): Failure[] {
  if (process.platform !== 'linux')
    return [new Failure(Exit.setup, 'the local backend needs Linux.', 'Use --backend msb or sbx.')];
  const install = `Run "sudo apt-get install -y bubblewrap", or your system's equivalent.`;
  const agent = "--ssh-agent does not work on the local backend, which shows the guest none of the host's sockets.";
  return [
    ...(which('bwrap') ? [] : [new Failure(Exit.setup, 'the local backend needs bubblewrap.', install)]),
    ...(settings.sshAgent ? [new Failure(Exit.usage, agent, 'Drop the setting, or use --backend msb or sbx.')] : []),
  ];
}

function findKey({ usaiSecret, usaiKeyFile }: Settings): string | Failure | undefined {
  if (!usaiSecret) return undefined;
  return usaiKeyFile === undefined ? process.env.USAI_API_KEY?.trim() || undefined : readKeyFile(usaiKeyFile);
}

function forwardTo(endpoint: Endpoint): Forward {
  return { ...endpoint, routes: [{ host: endpoint.host, proxied: true }] };
}

/** For programs that know no proxy, each allowed host gets an address in the guest. They cannot listen below 1024. */
function directForwards(allow: HostPort[]): Forward[] {
  const hosts = [...new Set(allow.map(({ host }) => host))];
  return allow.flatMap(({ host, port = 0 }) => {
    const index = hosts.indexOf(host) + 1;
    const isName = /^\w/.test(host) && !isIP(host);
    const at = isName ? `127.77.${index >> 8}.${index % 256}` : host;
    return port >= 1024 && at.startsWith('127.') ? { ...forwardTo({ host, port }), at } : [];
  });
}

function planLocal(request: SandboxRequest, settings: Settings, hasKey: boolean): BackendPlan {
  const { runDir, endpoints } = request;
  const node = findNode();
  const [home, tmp] = [join(runDir, 'home'), join(runDir, 'tmp')];
  const usai = hasKey ? [urlHostPort(settings.usaiUrl)] : [];
  const forwards = [...usai.filter(({ host }) => isThisHost(host)), ...endpoints].map(forwardTo);
  const loopback = (port: number) => ['127.0.0.1', '[::1]'].map((host) => ({ host, port }));
  const dialled = endpoints.flatMap((endpoint) => (isThisHost(endpoint.host) ? loopback(endpoint.port) : endpoint));
  const system = systemPaths();
  const isSystem = (path: string) => system.some((folder) => contains(folder, path));
  const tools = nodePaths(node.path).filter((path) => !isSystem(path));
  const secrets = privatePaths(settings).flatMap(([, path]) => (path === undefined ? [] : realPath(path)));
  const jail: JailPlan = {
    programs: { bwrap: which('bwrap') ?? 'bwrap', nsenter: findNsenter() },
    hidden: [...new Set(secrets.filter(isSystem))],
    tmp,
    usaiHost: usai[0]?.host,
    usaiPort: usai[0]?.port,
  };
  return {
    mounts: orderMounts([
      ...request.mounts,
      { path: home, readOnly: false },
      ...tools.map((path) => ({ path, readOnly: true })),
    ]),
    allow: [...new Set([...dialled, ...usai, ...request.allow].map(formatHostPort))],
    folders: [home, tmp, join(runDir, 'var-tmp')],
    files: {},
    copies: {},
    env: {},
    create: [],
    enter: [],
    jail,
    guest: {
      node: node.path,
      env: {
        HOME: home,
        PATH: [...new Set([dirname(node.path), ...GUEST_PATH])].join(':'),
        TMPDIR: '/tmp',
        LANG: 'C.UTF-8',
        USER: 'agent',
        LOGNAME: 'agent',
      },
      links: [],
      forwards: [...forwards, ...directForwards(request.allow)],
    },
  };
}

export function openLocal(driver: Driver, settings: Settings, usesUsai: boolean): Backend {
  const key = usesUsai ? findKey(settings) : undefined;
  const backend: Backend = {
    name: 'local',
    driver,
    problems: [...hostProblems(settings), ...(key instanceof Failure ? [key] : [])],
    notes: findNsenter() ? [] : [SEPARATE_NETWORKS],
    key: typeof key === 'string' ? key : undefined,
    keyProblem: key instanceof Failure ? key : undefined,
    findMissingKey: async () => undefined,
    takesKeyFile: true,
    hostRoutes: bothWays('127.0.0.1', 'localhost'),
    checkHost: async () => (await import('./checks.ts')).checkLocal(backend, settings),
    hidesFolders: true,
    configuresOpenCode: false,
    plan: (request) => planLocal(request, settings, key !== undefined),
  };
  return backend;
}
