import { once } from 'node:events';
import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { TLSSocket } from 'node:tls';
import { errorCode } from '../base/failure.ts';
import { within } from '../base/time.ts';
import type { Scheme, Target } from '../net/host-proxy.ts';
import { splitUrl } from '../net/http.ts';
import { createProxyServer } from '../net/upgrade.ts';
import { UNCHANGED } from './forward.ts';
import type { Gate, Refusal } from './gate.ts';
import type { Asked } from './handler.ts';
import { RefusalError, refusalOf, refuse, refuseByHand } from './relay.ts';

/* Reads a guest's connection as HTTP, and gives each request to its handler. */

const TLS_HANDSHAKE = 0x16;
/** In some protocols the server speaks first. */
const FIRST_WORDS_MS = 5000;

/** A server that listens nowhere: it is handed each connection. `read` says where a request is meant to go. */
export function createRequestServer(read: (incoming: IncomingMessage) => Asked): Server {
  const route = async (incoming: IncomingMessage) => {
    const asked = read(incoming);
    await asked.gate.consult(asked.target);
    const handler = asked.gate.handlerFor(asked.target, asked.scheme);
    return { asked, responder: handler ? await handler.responder() : UNCHANGED };
  };
  const serveRequest = async (incoming: IncomingMessage, response: ServerResponse) => {
    const { asked, responder } = await route(incoming);
    if (!response.destroyed) await responder.request(asked, response);
  };
  const serveUpgrade = async (incoming: IncomingMessage, guest: Duplex) => {
    const { asked, responder } = await route(incoming);
    if (!guest.destroyed) await responder.upgrade(asked, guest);
  };
  return createProxyServer(
    (incoming, response) => serveRequest(incoming, response).catch((error) => refuse(response, refusalOf(error))),
    (incoming, guest) => serveUpgrade(incoming, guest).catch((error) => refuseByHand(guest, refusalOf(error))),
  );
}

/** Why a program may have broken off the handshake, by OpenSSL's code. Most programs blame the server. */
function adviceFor(code: string, purpose: string): string | undefined {
  const where = `where the gate opens TLS to ${purpose}`;
  if (/ALERT_(UNKNOWN_CA|BAD_CERTIFICATE|CERTIFICATE_UNKNOWN)/.test(code)) {
    return `a program refused the gate's certificate, ${where}. Have it trust the file that \`SSL_CERT_FILE\` names, or for Java the store that \`JAVA_TOOL_OPTIONS\` names.`;
  }
  if (!code.includes('NO_APPLICATION_PROTOCOL')) return undefined;
  return `a program asked for HTTP/2 alone, ${where}. Have it use HTTP/1.1, or give it the real value with --expose or --env.`;
}

async function openTls(gate: Gate, target: Target, guest: Duplex): Promise<TLSSocket> {
  const handler = gate.handlerFor(target, 'https');
  const certificate = await gate.certificateFor(target);
  const socket = new TLSSocket(guest as Socket, { isServer: true, ...certificate, ALPNProtocols: ['http/1.1'] });
  return socket.on('error', (error) => {
    const advice = handler && adviceFor(errorCode(error) ?? '', handler.purpose(target));
    if (advice) gate.advise(advice);
  });
}

/** They stay in the stream. */
export async function firstBytes(guest: Duplex): Promise<Buffer | null> {
  await once(guest, 'readable');
  const first: Buffer | null = guest.read();
  if (first) guest.unshift(first);
  return first;
}

async function schemeOf(guest: Duplex): Promise<Scheme> {
  return (await firstBytes(guest))?.[0] === TLS_HANDSHAKE ? 'https' : 'http';
}

/** Reads a tunnel's requests. `before` may refuse each, by throwing. */
export async function serveRequests(gate: Gate, target: Target, guest: Duplex, scheme: Scheme, before = () => {}) {
  const server = createRequestServer((incoming) => {
    before();
    // Some programs send a whole URL even through a tunnel.
    const { authority = incoming.headers.host ?? '', path } = splitUrl(incoming);
    return { gate, incoming, target, scheme, authority, path };
  });
  server.emit('connection', scheme === 'https' ? await openTls(gate, target, guest) : guest);
}

/** Serves a tunnel to a target that has a handler. What that handler does not match goes as it would without one. */
export async function serveTunnel(gate: Gate, target: Target, guest: Duplex): Promise<void> {
  const scheme = await schemeOf(guest);
  if (gate.handlerFor(target, scheme)) return serveRequests(gate, target, guest, scheme);
  const opened = await gate.open(target);
  return 'status' in opened ? refuseByHand(guest, opened) : gate.join(guest, opened);
}

/**
 * Refuses in the server's place. Few programs show why a proxy refused a tunnel, and npm asks again without end.
 * Only the first request gets this refusal, since the host may be allowed by the time of the next.
 */
export async function refuseInside(gate: Gate, target: Target, guest: Duplex, refusal: Refusal): Promise<void> {
  const scheme = await within(FIRST_WORDS_MS, schemeOf(guest));
  if (scheme !== 'https') return refuseByHand(guest, refusal);
  let isFirst = true;
  return serveRequests(gate, target, guest, scheme, () => {
    if (!isFirst) return;
    isFirst = false;
    throw new RefusalError(refusal);
  });
}
