import { once } from 'node:events';
import { connect } from 'node:http2';
import { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { CHANNEL_SETTINGS, DETAIL_HEADER, type Job, STDIO_CHANNEL, STDIO_WINDOWS } from './job.ts';
import { withJoinedWrites } from './streams.ts';

/** Many servers print 0.0.0.0 as their address. `[::1]` must stay out, since httpx fails on it. */
const OWN_HOSTS = ['localhost', '127.0.0.1', '::1', '0.0.0.0'];

export interface GuestChannel {
  /** Opens a connection to HOST:PORT through the gate. */
  tunnel(target: string): Promise<Duplex>;
  /** Opens one of CHANNEL_PATHS. It rejects unless the host agrees. */
  post(path: string, detail?: string): Promise<Duplex>;
}

/** The variables that send programs to the guest's proxy port. */
export function proxyVariables(port: number): Record<string, string> {
  const url = `http://127.0.0.1:${port}`;
  const common = Object.entries({ HTTP_PROXY: url, HTTPS_PROXY: url, NO_PROXY: OWN_HOSTS.join(',') });
  const java = ['http', 'https'].map((scheme) => `-D${scheme}.proxyHost=127.0.0.1 -D${scheme}.proxyPort=${port}`);
  return {
    ...Object.fromEntries(common.flatMap(([name, value]) => [name, name.toLowerCase()].map((each) => [each, value]))),
    // Java reads no proxy variable, and Maven 3.9 reads Java's properties only when it is told to.
    JAVA_TOOL_OPTIONS: `${java.join(' ')} -Dhttp.nonProxyHosts=${OWN_HOSTS.join('|')}`,
    MAVEN_OPTS: '-Daether.connector.http.useSystemProperties=true',
  };
}

function overSocket(socket: Socket, window?: number): GuestChannel {
  const session = connect('http://gate', {
    createConnection: () => socket,
    settings: { ...CHANNEL_SETTINGS, initialWindowSize: window },
    maxSessionMemory: 256,
  });
  session.on('error', () => {});
  if (window) session.once('connect', () => session.setLocalWindowSize(window));
  const open = async (headers: Record<string, string>) => {
    const stream = withJoinedWrites(session.request(headers)).on('error', () => {});
    const [answer] = await Promise.race([once(stream, 'response'), once(stream, 'close')]);
    if (answer?.[':status'] === 200) return stream;
    stream.close();
    throw new Error(decodeURI(answer?.[DETAIL_HEADER] ?? 'the channel to the host is closed'));
  };
  return {
    tunnel: (target) => open({ ':method': 'CONNECT', ':authority': target }),
    post: (path, detail = '') => open({ ':method': 'POST', ':path': path, [DETAIL_HEADER]: encodeURI(detail) }),
  };
}

/** The guest's end of a channel that the launcher was started with. */
export async function inheritedChannel(way: string): Promise<GuestChannel> {
  if (way !== STDIO_CHANNEL) return overSocket(new Socket({ fd: Number(way) }));
  return overSocket(await (await import('./carried.ts')).stdioAsSocket(), STDIO_WINDOWS.whole);
}

export async function dialledChannel(address: NonNullable<Job['channel']>): Promise<GuestChannel> {
  return overSocket(await (await import('./own-ways.ts')).dialGate(address));
}
