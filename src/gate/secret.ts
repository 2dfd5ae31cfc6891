import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { TLSSocket } from 'node:tls';
import { formatHostPort } from '../base/hosts.ts';
import { BAD_TARGET, type Gate, type Secret } from './gate.ts';
import { badGateway, refuse, relayRequest } from './relay.ts';
import { secure } from './upstream.ts';

async function pass(gate: Gate, secret: Secret, incoming: IncomingMessage, response: ServerResponse): Promise<void> {
  const { url = '', method, headers } = incoming;
  // A server would answer TRACE with the key, and a whole URL could name another of its sites.
  if (method === 'TRACE' || !url.startsWith('/')) return refuse(response, BAD_TARGET);
  // Codex tries a WebSocket first, and falls back only on this status.
  if (/websocket/i.test(headers.upgrade ?? '')) return void response.writeHead(426).end();
  const opened = await gate.open(secret);
  if ('status' in opened) return refuse(response, opened);
  const socket = await secure(opened.socket, secret.host);
  if (response.destroyed) return void socket.destroy();
  // Anywhere else, such as in a conversation, the server could say the key back.
  const authorization = headers.authorization?.replace(secret.placeholder, () => secret.key);
  const host = formatHostPort(secret).replace(/:443$/, '');
  response.once('finish', () => {
    if (response.statusCode === 401 && authorization !== headers.authorization)
      gate.report({ refusedKey: 'USAI_API_KEY', host });
  });
  relayRequest(incoming, response, socket, url, { host, ...(authorization && { authorization }) });
}

/** Opens the guest's TLS to the one host that has a secret, and puts the key into each request. */
export function serveWithSecret(guest: Duplex, secret: Secret, gate: Gate): void {
  const server = createServer({ requestTimeout: 0 }, (incoming, response) => {
    pass(gate, secret, incoming, response).catch((error) => refuse(response, badGateway(error)));
  });
  const { cert, key } = secret.certificate;
  const opened = new TLSSocket(guest as Socket, { isServer: true, cert, key, ALPNProtocols: ['http/1.1'] });
  server.emit('connection', opened);
}
