import { once } from 'node:events';
import { connect, type Http2Stream } from 'node:http2';
import { createServer, Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { asConnection } from '../net/http2-patches.ts';
import { passOver } from '../protocol/debug.ts';
import {
  CHANNEL_PATHS,
  CHANNEL_SETTINGS,
  CODE_HEADER,
  DETAIL_HEADER,
  type Job,
  STDIO_CHANNEL,
  WIDE_WINDOWS,
} from '../protocol/job.ts';
import { dialGate } from './own-ways.ts';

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

/** A server of Node's ends the whole session when its client has reset 1,000 streams quickly, so the host resets them. */
function resetByHost(stream: Http2Stream, resets: Http2Stream): Http2Stream {
  const destroy = stream.destroy.bind(stream);
  stream.destroy = (error) => {
    if (stream.closed || resets.closed || resets.destroyed) return destroy(error);
    // It closes by itself, and a reset would drop what a slow server has yet to read.
    if (stream.readableEnded && stream.writableEnded) return stream;
    const id = Buffer.alloc(4);
    id.writeUInt32BE(stream.id ?? 0);
    resets.write(id);
    return stream.unpipe().removeAllListeners('data').resume();
  };
  return stream;
}

function overSocket(socket: Socket, window?: number): GuestChannel {
  const session = connect('http://gate', {
    createConnection: () => socket,
    settings: { ...CHANNEL_SETTINGS, initialWindowSize: window },
    maxSessionMemory: 256,
  });
  session.on('error', passOver('the channel'));
  if (window) session.once('connect', () => session.setLocalWindowSize(window));
  const resets = asConnection(session.request({ ':method': 'POST', ':path': CHANNEL_PATHS.resets })).resume();
  const open = async (headers: Record<string, string>) => {
    // Past 64 KiB, Node would end the whole session.
    if (JSON.stringify(headers).length > 32 * 1024) throw new Error('agor-sandbox: that is too long for a host.');
    const stream = asConnection(session.request(headers));
    const [answer] = await Promise.race([once(stream, 'response'), once(stream, 'close')]);
    if (answer?.[':status'] === 200) return resetByHost(stream, resets);
    stream.close();
    const reason = decodeURI(answer?.[DETAIL_HEADER] ?? 'the channel to the host is closed');
    throw Object.assign(new Error(reason), { status: answer?.[':status'], code: answer?.[CODE_HEADER] });
  };
  return {
    tunnel: (target) => open({ ':method': 'CONNECT', ':authority': target }),
    post: (path, detail = '') => open({ ':method': 'POST', ':path': path, [DETAIL_HEADER]: encodeURI(detail) }),
  };
}

/**
 * Node's HTTP/2 reads nothing while a write waits, so both ends can stall for good, even on 200 tiny writes. This gives it
 * a real socket whose writes are taken at once. The host's windows bound what piles up.
 */
async function neverWaiting(input: Socket, output: Socket): Promise<Socket> {
  const [name, server] = [`\0agor-sandbox-${Math.random()}`, createServer()];
  await once(server.listen(name), 'listening');
  const socket = new Socket().connect(name);
  const [[far]] = await Promise.all([once(server, 'connection'), once(socket, 'connect')]);
  server.close();
  for (const each of [input, output, far]) each.on('error', () => far.destroy());
  input
    .pipe(far)
    .on('data', (chunk: Buffer) => output.write(chunk))
    .on('end', () => output.end());
  return socket;
}

/** The guest's end of a channel that the launcher was started with. */
export async function inheritedChannel(way: string): Promise<GuestChannel> {
  const isStdio = way === STDIO_CHANNEL;
  const input = new Socket({ fd: isStdio ? 0 : Number(way), writable: !isStdio });
  const output = isStdio ? new Socket({ fd: 1, readable: false }) : input;
  return overSocket(await neverWaiting(input, output), WIDE_WINDOWS.whole);
}

export async function dialledChannel(address: NonNullable<Job['channel']>): Promise<GuestChannel> {
  return overSocket(await dialGate(address));
}
