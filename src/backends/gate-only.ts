import { isIP } from 'node:net';
import { Exit, Failure } from '../base/failure.ts';
import { readKeyFile } from '../model/key-file.ts';
import type { SandboxRequest } from '../model/plan.ts';
import { usaiKey } from '../model/secrets.ts';
import type { Endpoint } from '../model/spec.ts';
import { formatHostPort, type HostPort, isLowPort, isThisHost, urlHostPort } from '../net/hosts.ts';
import { bothWays, type Forward } from '../protocol/job.ts';
import type { Settings } from '../settings/settings.ts';
import type { Backend } from './driver.ts';

/* What the backends share whose only way out is the channel. The gate holds their USAi key. */

function forwardTo(endpoint: Endpoint): Forward {
  return { ...endpoint, routes: [{ host: endpoint.host, proxied: true }] };
}

/** Each forward takes a descriptor and a little time, and most hosts that have a low port are reached by the proxy. */
const MOST_LOW_FORWARDS = 200;

/** For programs that know no proxy, each allowed host gets an address in the guest. No port means those of the web. */
export function directForwards(allow: HostPort[], hasLowPorts = false): Forward[] {
  const hosts = new Map<string, number[]>();
  for (const { host, port } of allow) {
    if (!isThisHost(host)) hosts.set(host, (hosts.get(host) ?? []).concat(port ?? [80, 443]));
  }
  const forwards = [...hosts].flatMap(([host, ports], index) => {
    const at = /^\w/.test(host) && !isIP(host) ? `127.77.${(index + 1) >> 8}.${(index + 1) % 256}` : host;
    return at.startsWith('127.') ? [...new Set(ports)].map((port) => ({ ...forwardTo({ host, port }), at })) : [];
  });
  const low = hasLowPorts ? forwards.filter(isLowPort).slice(0, MOST_LOW_FORWARDS) : [];
  return [
    ...forwards.filter((forward) => !isLowPort(forward)),
    ...low.map((forward) => ({ ...forward, isOptional: true })),
  ];
}

export type UsaiAddress = Required<HostPort> | undefined;

export function planNetwork({ endpoints, allow }: SandboxRequest, usai: UsaiAddress) {
  const loopback = (port: number) => ['127.0.0.1', '[::1]'].map((host) => ({ host, port }));
  const dialled = endpoints.flatMap((endpoint) => (isThisHost(endpoint.host) ? loopback(endpoint.port) : endpoint));
  return {
    allow: [...new Set([...dialled, ...(usai ? [usai] : []), ...allow].map(formatHostPort))],
    forwards: [...(usai && isThisHost(usai.host) ? [usai] : []), ...endpoints].map(forwardTo),
  };
}

function findKey({ usaiSecret, usaiKeyFile }: Settings): string | Failure | undefined {
  if (!usaiSecret) return undefined;
  return usaiKeyFile === undefined ? process.env.USAI_API_KEY?.trim() || undefined : readKeyFile(usaiKeyFile);
}

/** The parts of a backend that follow from that, and USAi's address if there is a key for it. */
export function gateOnly(name: string, settings: Settings, usesUsai: boolean) {
  const key = usesUsai ? findKey(settings) : undefined;
  const agent = `--ssh-agent does not work on the ${name} backend, which shows the guest none of the host's sockets.`;
  const common = {
    name,
    problems: [
      ...(settings.sshAgent ? [new Failure(Exit.usage, agent, 'Drop the setting, or use --backend msb or sbx.')] : []),
      ...(key instanceof Failure ? [key] : []),
    ],
    key: typeof key === 'string' ? key : undefined,
    keyProblem: key instanceof Failure ? key : undefined,
    hostRoutes: bothWays('127.0.0.1', 'localhost'),
  } satisfies Partial<Backend>;
  const usai = key === undefined ? undefined : urlHostPort(settings.usaiUrl);
  return { common, usai, secrets: usai ? [usaiKey(settings.usaiKeyFile, [formatHostPort(usai)])] : [] };
}
