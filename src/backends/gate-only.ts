import { isIP } from 'node:net';
import { Exit, Failure } from '../base/failure.ts';
import { readKeyFile } from '../model/key-file.ts';
import type { SandboxRequest } from '../model/plan.ts';
import { usaiKey } from '../model/secrets.ts';
import type { Endpoint } from '../model/spec.ts';
import { formatHostPort, type HostPort, isLoopbackAddress, isLowPort, isThisHost, urlHostPort } from '../net/hosts.ts';
import { bothWays, type Forward } from '../protocol/job.ts';
import type { Settings } from '../settings/settings.ts';
import type { Backend } from './driver.ts';

/* What the backends share whose only way out is the channel. The gate holds their USAi key. */

function forwardTo(endpoint: Endpoint): Forward {
  return { ...endpoint, routes: [{ host: endpoint.host, proxied: true }] };
}

/**
 * Addresses in the guest for allowed hosts, which programs reach with no proxy. No port means those of the web. Where
 * the guest's connections are all caught, only its loopback and its `ownNames` are not, and ports below 1024 can be listened at.
 */
export function directForwards(allow: HostPort[], catchesAll = false, ownNames: string[] = []): Forward[] {
  const hosts = new Map<string, number[]>();
  for (const { host, port } of allow) {
    if (!isThisHost(host)) hosts.set(host, (hosts.get(host) ?? []).concat(port ?? [80, 443]));
  }
  return [...hosts].flatMap(([host, ports], index) => {
    const needsAddress = (!catchesAll || ownNames.includes(host)) && /^\w/.test(host) && !isIP(host);
    const at = needsAddress ? `127.77.${(index + 1) >> 8}.${(index + 1) % 256}` : host;
    const usable = [...new Set(ports)].filter(
      (port) => isLoopbackAddress(at) && (catchesAll || !isLowPort({ host, port })),
    );
    return usable.map((port) => ({ ...forwardTo({ host, port }), at }));
  });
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
