import {
  type ClientRequest,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  request,
  type Server,
  type ServerResponse,
} from 'node:http';
import { type Duplex, pipeline } from 'node:stream';
import { freeSpentChunks } from '../base/spent-chunks.ts';
import { proxyLogin } from '../guest/dial.ts';
import { exchange } from '../guest/exchange.ts';
import { answerHeaders, endToEnd, HEADER_LIMIT, passHead, spelledAs, splitUrl } from '../guest/http.ts';
import { createProxyServer, relayUpgrade } from '../guest/upgrade.ts';
import { BAD_TARGET, type Gate, type Refusal } from './gate.ts';
import { openForRequests, RefusalError, refusalOf, refuse, statusText } from './relay.ts';
import { parseTarget } from './rules.ts';

/** A request that names a whole URL. `opening` is set if the gate reads that host's HTTPS. */
function readRequest(gate: Gate, incoming: IncomingMessage) {
  const { isTls, authority = '', path } = splitUrl(incoming);
  const target = parseTarget(authority, isTls ? 443 : 80);
  if (!target) throw new RefusalError(BAD_TARGET);
  incoming.headers.host ??= authority;
  return { incoming, isTls, authority, path, target, opening: isTls ? gate.openingFor(target) : undefined };
}

/** The same request to its server, over a socket of its own. Nothing is sent yet. */
async function openRequest(
  gate: Gate,
  asked: ReturnType<typeof readRequest>,
  more?: OutgoingHttpHeaders,
): Promise<ClientRequest> {
  const { incoming, isTls, authority, path, target } = asked;
  // Some programs, as many versions of axios, make no tunnel and leave TLS to their proxy.
  const { socket, proxy } = await openForRequests(gate, target, isTls ? 'https' : 'http');
  const login = proxy && proxyLogin(proxy);
  // The host's proxy might go by Host, and not by the URL that was judged.
  const host = proxy ? authority : incoming.headers.host;
  const headers = { ...endToEnd(incoming.headers), ...more, host, ...(login && { 'proxy-authorization': login }) };
  return request({
    method: incoming.method,
    path: proxy ? `http://${authority}${path}` : path,
    headers: spelledAs(incoming, headers),
    ...HEADER_LIMIT,
    createConnection: () => socket,
  }).on('error', () => {});
}

async function passRequest(gate: Gate, incoming: IncomingMessage, response: ServerResponse): Promise<void> {
  const asked = readRequest(gate, incoming);
  if (asked.opening) return (await import('./opened/opened.ts')).serveRequest(asked.opening, incoming, response);
  const outgoing = await openRequest(gate, asked);
  outgoing.once('close', () => outgoing.socket?.destroy());
  const answer = await exchange(incoming, outgoing, response);
  passHead(answer, response, answerHeaders(answer));
  pipeline(answer.on('data', freeSpentChunks), response, () => {});
}

async function passWebSocket(gate: Gate, incoming: IncomingMessage, guest: Duplex): Promise<void> {
  const asked = readRequest(gate, incoming);
  if (asked.opening) return (await import('./opened/opened.ts')).serveWebSocket(asked.opening, incoming, guest);
  await relayUpgrade(
    await openRequest(gate, asked, { connection: 'Upgrade', upgrade: incoming.headers.upgrade }),
    guest,
  );
}

/** For a connection that Node no longer reads as HTTP. */
function refuseByHand(guest: Duplex, refusal: Refusal): void {
  const text = statusText(refusal);
  const head = `HTTP/1.1 ${refusal.status} ${text}\r\nContent-Length: ${text.length + 1}\r\nConnection: close`;
  guest.resume().end(`${head}\r\n\r\n${text}\n`);
}

async function passTunnel(gate: Gate, { url = '' }: IncomingMessage, guest: Duplex, head: Buffer): Promise<void> {
  guest.on('error', () => {});
  if (head.length > 0) guest.unshift(head);
  const refusal = await gate.tunnel(url, () => {
    if (guest.destroyed) return undefined;
    guest.write('HTTP/1.1 200 Connection established\r\n\r\n');
    return guest;
  });
  if (refusal) refuseByHand(guest, refusal);
}

/** The gate as an HTTP proxy. It listens nowhere: it is handed each connection. */
export function createProxy(gate: Gate): Server {
  const server = createProxyServer(
    (incoming, response) => passRequest(gate, incoming, response).catch((error) => refuse(response, refusalOf(error))),
    (incoming, guest) => passWebSocket(gate, incoming, guest).catch((error) => refuseByHand(guest, refusalOf(error))),
  );
  return server.on('connect', (incoming, guest, head) => {
    passTunnel(gate, incoming, guest, head).catch(() => guest.destroy());
  });
}
