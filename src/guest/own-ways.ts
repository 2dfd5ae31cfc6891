import { once } from 'node:events';
import { type ClientRequest, type IncomingMessage, request, type ServerResponse } from 'node:http';
import { type AddressInfo, isIP, type Socket } from 'node:net';
import type { Duplex, Readable } from 'node:stream';
import { connect, createSecureContext, rootCertificates, type SecureContext } from 'node:tls';
import { dial, expectAnswer } from '../net/dial.ts';
import { forwardHttp } from '../net/exchange.ts';
import { bareHost, formatHostPort, type HostPort, urlHostPort } from '../net/hosts.ts';
import { HEADER_LIMIT, spelledAs, splitUrl } from '../net/http.ts';
import { createProxyServer, relayUpgrade } from '../net/upgrade.ts';
import { passOver } from '../protocol/debug.ts';
import { CHANNEL_PATHS, CHANNEL_TLS, type Job, type Route } from '../protocol/job.ts';
import type { GuestChannel } from './channel.ts';
import { carry, waitFor } from './connections.ts';
import { overRoutes } from './forward.ts';
import { allTrusted } from './trust.ts';

/*
 * The proxy port of a guest whose backend has rules of its own. What the gate has a rule for goes to the gate. The rest
 * tries the backend's way, and goes to the gate if that is closed, so that the refusal is logged and explained.
 */

const answered = new Set<string>();

async function ownWay(channel: GuestChannel, { host, port }: Required<HostPort>): Promise<Socket | undefined> {
  const target = `${host}:${port}`;
  const route = { host, proxied: Boolean(process.env.HTTP_PROXY ?? process.env.http_proxy) };
  try {
    (await channel.post(CHANNEL_PATHS.route, target)).destroy();
    if (port === 443 && !route.proxied && !answered.has(target)) {
      await expectAnswer(await dial(route, port), host, 'tls');
      answered.add(target);
    }
    return await dial(route, port);
  } catch {
    return undefined;
  }
}

export async function tunnel(channel: GuestChannel, target: Required<HostPort>): Promise<Duplex> {
  return (await ownWay(channel, target)) ?? channel.tunnel(formatHostPort(target));
}

/** The far side of a program's CONNECT. */
async function openTunnel(channel: GuestChannel, target: string, near: Duplex, head: Buffer): Promise<Duplex> {
  const own = await ownWay(channel, urlHostPort(`tcp://${target}`));
  const far = own ?? (await channel.post(CHANNEL_PATHS.proxy));
  if (own) near.write('HTTP/1.1 200 Connection established\r\n\r\n');
  else far.write(`CONNECT ${target} HTTP/1.1\r\nHost: ${target}\r\n\r\n`);
  if (head.length > 0) far.write(head);
  return far;
}

interface Ways {
  channel: GuestChannel;
  /** For a program that makes no tunnel, and leaves TLS to its proxy. */
  secure(socket: Socket, url: string): Socket;
}

/** The same request, by the backend's way or to the gate. Nothing is sent yet, and the rest comes from `source`. */
async function openRequest(
  { channel, secure }: Ways,
  incoming: IncomingMessage,
  source: Readable,
): Promise<ClientRequest> {
  const { method, url = '' } = incoming;
  const { isTls, path } = splitUrl(incoming);
  // Node has answered that one already.
  const { expect: _, ...asked } = incoming.headers;
  const headers = spelledAs(incoming, asked);
  const own = await ownWay(channel, urlHostPort(url));
  const far = own && isTls ? secure(own, url) : (own ?? (await channel.post(CHANNEL_PATHS.proxy)));
  waitFor(source, far);
  return request({ method, path: own ? path : url, headers, ...HEADER_LIMIT, createConnection: () => far as Socket });
}

/** A VM accepts a connection before it applies its rules, and then hangs up. This asks the gate whether that was why. */
function findRefusal({ channel }: Ways, incoming: IncomingMessage): Promise<string | undefined> {
  return channel.tunnel(formatHostPort(urlHostPort(incoming.url ?? ''))).then(
    (opened) => void opened.destroy(),
    ({ message }: Error) => `${message}\n`,
  );
}

async function passRequest(ways: Ways, incoming: IncomingMessage, response: ServerResponse): Promise<void> {
  const outgoing = await openRequest(ways, incoming, incoming);
  // To destroy a stream of the channel would drop what is still on its way to the gate.
  outgoing.once('close', () => outgoing.socket?.end().resume());
  try {
    await forwardHttp(incoming, outgoing, response);
  } catch (error) {
    const refusal = await findRefusal(ways, incoming);
    if (refusal) response.writeHead(403).end(refusal);
    else if (splitUrl(incoming).isTls) response.writeHead(502).end(`agor-sandbox: ${(error as Error).message}.\n`);
    else response.destroy();
  }
}

async function passWebSocket(ways: Ways, incoming: IncomingMessage, near: Duplex): Promise<void> {
  await relayUpgrade(await openRequest(ways, incoming, near), near).catch(async () => {
    const refusal = await findRefusal(ways, incoming);
    near.resume().end(refusal && `HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n${refusal}`);
  });
}

/** Returns the port. */
export async function listenAsProxy(channel: GuestChannel, { trust }: Job): Promise<number> {
  let secureContext: SecureContext | undefined;
  const secure = (socket: Socket, url: string) => {
    const host = bareHost(urlHostPort(url).host);
    secureContext ??= createSecureContext({ ca: [...rootCertificates, ...allTrusted(trust)] });
    return connect({ socket, host, servername: isIP(host) ? undefined : host, secureContext });
  };
  const ways = { channel, secure };
  const server = createProxyServer(
    (incoming, response) => passRequest(ways, incoming, response).catch(() => response.destroy()),
    (incoming, near) => passWebSocket(ways, incoming, near),
  );
  server.on('connect', ({ url = '' }, near: Socket, head) => {
    near.on('error', passOver("the backend's own route"));
    void carry(near, openTunnel(channel, url, near, head));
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
