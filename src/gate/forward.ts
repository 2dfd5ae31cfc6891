import {
  type ClientRequest,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  request,
  type ServerResponse,
} from 'node:http';
import type { Duplex } from 'node:stream';
import { proxyLogin } from '../net/dial.ts';
import { forwardHttp } from '../net/exchange.ts';
import { proxyFor } from '../net/host-proxy.ts';
import { formatHostPort } from '../net/hosts.ts';
import { endToEnd, HEADER_LIMIT, spelledAs } from '../net/http.ts';
import { type AnswerFilter, relayUpgrade } from '../net/upgrade.ts';
import type { Asked, Responder } from './handler.ts';
import { agentFor } from './pool.ts';
import { RefusalError } from './relay.ts';

/* Passes a request that the gate has read on to its server, and the answer back. */

/** What a handler changes on the way. */
export interface Changes {
  /** In place of the request's own. */
  headers?: OutgoingHttpHeaders;
  answer?: AnswerFilter;
  onAnswer?(answer: IncomingMessage): void;
}

function openRequest(asked: Asked, changes: Changes, more?: OutgoingHttpHeaders): ClientRequest {
  const { gate, incoming, target, scheme, path } = asked;
  // A rule may have been taken back since the last request on this connection.
  const refusal = gate.judge(target);
  if (refusal) throw new RefusalError(refusal);
  const headers = { ...(changes.headers ?? endToEnd(incoming.headers)), ...more };
  const proxy = scheme === 'http' && gate.takesProxy(target) ? proxyFor(target, scheme) : undefined;
  if (proxy) {
    // The host's proxy might go by Host, and not by the URL that was judged.
    headers.host = formatHostPort(target).replace(/:80$/, '');
    const login = proxyLogin(proxy);
    if (login) headers['proxy-authorization'] = login;
  }
  const outgoing = request({
    method: incoming.method,
    path: proxy ? `http://${headers.host}${path}` : path,
    headers: spelledAs(incoming, headers),
    agent: agentFor(incoming.socket, asked),
    ...HEADER_LIMIT,
  });
  return changes.onAnswer ? outgoing.on('response', changes.onAnswer) : outgoing;
}

export async function forwardRequest(asked: Asked, response: ServerResponse, changes: Changes = {}): Promise<void> {
  const outgoing = openRequest(asked, changes);
  // A client tries again when a connection that it had kept is dropped, but not when it is told 502.
  outgoing.on('error', () => outgoing.reusedSocket && !response.headersSent && response.destroy());
  await forwardHttp(asked.incoming, outgoing, response, changes.answer);
}

export async function forwardUpgrade(asked: Asked, guest: Duplex, changes: Changes = {}): Promise<void> {
  const offer = { connection: 'Upgrade', upgrade: asked.incoming.headers.upgrade };
  await relayUpgrade(openRequest(asked, changes, offer), guest, changes.answer);
}

/** For a request that no handler matches. */
export const UNCHANGED: Responder = { request: forwardRequest, upgrade: forwardUpgrade };
