import { dirname, join } from 'node:path';
import { Exit, Failure } from '../../base/failure.ts';
import { formatHostPort, isThisHost, urlHostPort } from '../../base/hosts.ts';
import { findNode } from '../../base/node.ts';
import { contains, realPath, which } from '../../base/paths.ts';
import type { Forward } from '../../guest/job.ts';
import type { Backend, BackendPlan, Endpoint, JailPlan, SandboxRequest } from '../../sandbox/plan.ts';
import { readKeyFile } from '../../sandbox/usai-key.ts';
import type { Settings } from '../../settings/settings.ts';
import { orderMounts, privatePaths } from '../../workspace/mounts.ts';
import { GUEST_PATH, nodePaths, SYSTEM_PATHS } from './system.ts';

const PACKAGES = { bwrap: 'bubblewrap', socat: 'socat', rg: 'ripgrep' };
const LOOPBACK_ROUTES = ['127.0.0.1', '[::1]'];

function hostProblems(settings: Settings): Failure[] {
  if (process.platform !== 'linux' || !['x64', 'arm64'].includes(process.arch)) {
    return [new Failure(Exit.setup, 'the local backend needs Linux on x64 or arm64.', 'Use --backend msb or sbx.')];
  }
  const missing = Object.entries(PACKAGES).flatMap(([program, name]) => (which(program) ? [] : name));
  const install = `Run "sudo apt-get install -y ${missing.join(' ')}", or your system's equivalent.`;
  const agent = '--ssh-agent does not work on the local backend, which blocks Unix sockets.';
  return [
    ...(missing.length > 0 ? [new Failure(Exit.setup, `the local backend needs ${missing.join(', ')}.`, install)] : []),
    ...(settings.sshAgent ? [new Failure(Exit.usage, agent, 'Drop the setting, or use --backend msb or sbx.')] : []),
  ];
}

function findKey({ usaiSecret, usaiKeyFile }: Settings): string | Failure | undefined {
  if (!usaiSecret) return undefined;
  return usaiKeyFile === undefined ? process.env.USAI_API_KEY?.trim() || undefined : readKeyFile(usaiKeyFile);
}

/** Node's WebSocket clients ignore proxy variables, so even a daemon on another machine gets a forward. */
function forwardTo(endpoint: Endpoint): Forward {
  // Agor binds "localhost", which may be either address.
  const loopback = endpoint.host === '[::1]' ? LOOPBACK_ROUTES.toReversed() : LOOPBACK_ROUTES;
  const hosts = isThisHost(endpoint.host) ? loopback : [endpoint.host];
  return { ...endpoint, routes: hosts.map((host) => ({ host, proxied: true })) };
}

function planLocal(request: SandboxRequest, settings: Settings, hasKey: boolean): BackendPlan {
  const { name, runDir } = request;
  const node = findNode();
  const programs = { bwrap: which('bwrap') ?? 'bwrap', socat: which('socat') ?? 'socat', rg: which('rg') ?? 'rg' };
  const [home, tmp] = [join(runDir, 'home'), join(runDir, 'tmp')];
  const usai = hasKey ? urlHostPort(settings.usaiUrl) : undefined;
  // The proxy must see USAi's own name, to put the key in.
  const usaiForward = usai && isThisHost(usai.host) ? [{ ...usai, routes: [{ host: usai.host, proxied: true }] }] : [];
  const forwards = [...usaiForward, ...request.endpoints.map(forwardTo)];
  const dialled = forwards.flatMap(({ routes, port }) => routes.map(({ host }) => ({ host, port })));
  const isSystem = (path: string) => SYSTEM_PATHS.some((system) => contains(system, path));
  const tools = [...nodePaths(node.path), programs.socat].filter((path) => path.startsWith('/') && !isSystem(path));
  const secrets = privatePaths(settings).flatMap(([, path]) => (path === undefined ? [] : realPath(path)));
  const jail: JailPlan = {
    programs,
    system: SYSTEM_PATHS,
    hidden: [...new Set([...secrets.filter(isSystem)])],
    tmp,
    socketDir: `/tmp/agor-sandbox-${name.slice(-10)}`,
    caDir: join(dirname(dirname(runDir)), 'ca'),
    usaiHost: usai?.host,
  };
  return {
    mounts: orderMounts([
      ...request.mounts,
      { path: home, readOnly: false },
      ...tools.map((path) => ({ path, readOnly: true })),
    ]),
    allow: [...new Set([...dialled, ...(usai ? [usai] : []), ...request.allow].map(formatHostPort))],
    folders: [home, tmp, jail.socketDir],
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
        // The library would also exempt private addresses, which the guest can reach only through the proxy.
        NO_PROXY: 'localhost,127.0.0.1,::1',
        no_proxy: 'localhost,127.0.0.1,::1',
      },
      links: [],
      forwards,
    },
  };
}

export function openLocal(settings: Settings, usesUsai: boolean): Backend {
  const key = usesUsai ? findKey(settings) : undefined;
  const acqOnly = {
    kit: settings.kit[0],
    image: settings.image,
    cpus: settings.cpus,
    memory: settings.memory,
    prewarm: settings.prewarm,
  };
  return {
    name: 'local',
    problems: [...hostProblems(settings), ...(key instanceof Failure ? [key] : [])],
    notes: Object.entries(acqOnly).flatMap(([flag, value]) =>
      value ? `--${flag} has no effect on the local backend.` : [],
    ),
    key: typeof key === 'string' ? key : undefined,
    keyProblem: key instanceof Failure ? key : undefined,
    needsGlobalKey: false,
    hidesFolders: true,
    configuresOpenCode: false,
    plan: (request) => planLocal(request, settings, key !== undefined),
  };
}
