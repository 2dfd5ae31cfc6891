import { once } from 'node:events';
import { connect } from 'node:http2';
import { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import type { Duplex } from 'node:stream';
import { relay } from './forward.ts';
import { CHANNEL_PATHS, CHANNEL_SETTINGS, type Order, REFUSAL_HEADER } from './job.ts';

const OWN_HOSTS = ['localhost', '127.0.0.1', '::1'];

export interface GuestChannel {
  /** Opens a connection to HOST:PORT through the gate. */
  tunnel(target: string): Promise<Duplex>;
  /** The variables that send programs to the gate. */
  env: Record<string, string>;
}

function proxyVariables(port: number): Record<string, string> {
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

/** The guest's end of the channel, with a proxy port that leads into it. */
export async function openChannel(fd: number, obey: (order: Order) => void): Promise<GuestChannel> {
  const createConnection = () => new Socket({ fd });
  const session = connect('http://gate', { createConnection, settings: CHANNEL_SETTINGS, maxSessionMemory: 256 });
  session.on('error', () => {});
  const open = async (headers: Record<string, string>) => {
    const stream = session.request(headers).on('error', () => {});
    const [answer] = await Promise.race([once(stream, 'response'), once(stream, 'close')]);
    if (answer?.[':status'] === 200) return stream;
    stream.close();
    throw new Error(decodeURI(answer?.[REFUSAL_HEADER] ?? 'the channel to the host is closed'));
  };
  const post = (path: string) => open({ ':method': 'POST', ':path': path });
  const [orders, port] = await Promise.all([
    post(CHANNEL_PATHS.orders),
    relay('127.0.0.1', 0, () => post(CHANNEL_PATHS.proxy)),
  ]);
  createInterface({ input: orders })
    .on('error', () => {})
    .on('line', (line) => obey(JSON.parse(line)));
  return { tunnel: (target) => open({ ':method': 'CONNECT', ':authority': target }), env: proxyVariables(port) };
}
