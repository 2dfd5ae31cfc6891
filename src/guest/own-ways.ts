import { once } from 'node:events';
import { type ClientRequest, type IncomingMessage, request, type ServerResponse } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import { type Duplex, pipeline } from 'node:stream';
import { connect } from 'node:tls';
import type { GuestChannel } from './channel.ts';
import { dial, expectAnswer } from './dial.ts';
import { overRoutes } from './forward.ts';
import { createRelayServer, HEADER_LIMIT, passHead, spelledAs } from './http.ts';
import type { Job, Route } from './job.ts';
import { CHANNEL_PATHS, CHANNEL_TLS } from './job.ts';
import { joinStreams } from './streams.ts';
import { onWebSocket, relayUpgrade } from './upgrade.ts';

/*
 * The proxy port of a guest whose backend has rules of its own. What the gate has a rule for goes to the gate. The rest
 * tries the backend's way, and goes to the gate if that is closed, so that the refusal is logged and explained.
 */

const answered = new Set<string>();

async function ownWay(channel: GuestChannel, { hostname: host, port: named }: URL): Promise<Socket | undefined> {
  const port = Number(named) || 80;
  const target = `${host}:${port}`;
  const route = { host, proxied: Boolean(process.env.HTTP_PROXY ?? process.env.http_proxy) };
  try {
    (await channel.post(CHANNEL_PATHS.route, target)).destroy();
    if (port === 443 && !route.proxied && !answered.has(target)) {
      await expectAnswer(await dial(route, port), host, 'https');
      answered.add(target);
    }
    return await dial(route, port);
  } catch {
    return undefined;
  }
}

async function passTunnel(channel: GuestChannel, target: string, near: Duplex, head: Buffer): Promise<void> {
  const own = await ownWay(channel, new URL(`tcp://${target}`));
  const far = own ?? (await channel.post(CHANNEL_PATHS.proxy));
  if (own) near.write('HTTP/1.1 200 Connection established\r\n\r\n');
  else far.write(`CONNECT ${target} HTTP/1.1\r\nHost: ${target}\r\n\r\n`);
  if (head.length > 0) far.write(head);
  joinStreams(near, far);
}

/** The same request, by the backend's way or to the gate. Nothing is sent yet. */
async function openRequest(channel: GuestChannel, incoming: IncomingMessage): Promise<ClientRequest> {
  const { method, url: whole = '' } = incoming;
  const headers = spelledAs(incoming, incoming.headers);
  const url = new URL(whole);
  const own = await ownWay(channel, url);
  const far = own ?? (await channel.post(CHANNEL_PATHS.proxy));
  const path = own ? url.pathname + url.search : whole;
  return request({ method, path, headers, ...HEADER_LIMIT, createConnection: () => far as Socket });
}

/** A VM accepts a connection before it applies its rules, and then hangs up. This asks the gate whether that was why. */
function findRefusal(channel: GuestChannel, { url = '' }: IncomingMessage): Promise<string | undefined> {
  const { hostname, port } = new URL(url);
  return channel.tunnel(`${hostname}:${port || 80}`).then(
    (opened) => void opened.destroy(),
    ({ message }: Error) => `${message}\n`,
  );
}

async function passRequest(channel: GuestChannel, incoming: IncomingMessage, response: ServerResponse): Promise<void> {
  const outgoing = await openRequest(channel, incoming);
  response.on('close', () => outgoing.socket?.destroy());
  try {
    const [answer] = (await once(incoming.pipe(outgoing.on('error', () => {})), 'response')) as [IncomingMessage];
    passHead(answer, response, answer.headersDistinct);
    pipeline(answer, response, () => {});
  } catch {
    const refusal = await findRefusal(channel, incoming);
    if (refusal) response.writeHead(403).end(refusal);
    else response.destroy();
  }
}

async function passWebSocket(channel: GuestChannel, incoming: IncomingMessage, near: Duplex): Promise<void> {
  await relayUpgrade(await openRequest(channel, incoming), near).catch(async () => {
    const refusal = await findRefusal(channel, incoming);
    near.resume().end(refusal && `HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n${refusal}`);
  });
}

/** Returns the port. */
export async function listenAsProxy(channel: GuestChannel): Promise<number> {
  const server = createRelayServer((incoming, response) => {
    passRequest(channel, incoming, response).catch(() => response.destroy());
  });
  onWebSocket(server, (incoming, near) => passWebSocket(channel, incoming, near));
  server.on('connect', ({ url = '' }, near, head) => {
    passTunnel(
      channel,
      url,
      near.on('error', () => {}),
      head,
    ).catch(() => near.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

export function dialGate({ routes, port, id, token }: NonNullable<Job['channel']>): Promise<Socket> {
  const pskCallback = () => ({ identity: id, psk: Buffer.from(token) });
  const attempt = async (route: Route) => {
    const socket = connect({
      ...CHANNEL_TLS,
      socket: await dial(route, port),
      pskCallback,
      checkServerIdentity: () => undefined,
    });
    await once(socket, 'secureConnect');
    return socket.once('end', () => socket.destroy());
  };
  return overRoutes(routes, port, attempt).catch((error: Error) => {
    throw new Error(`the guest cannot reach the gate on the host: ${error.message}`);
  });
}
