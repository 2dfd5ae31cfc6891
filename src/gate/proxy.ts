import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { proxyLogin } from '../guest/dial.ts';
import { createRelayServer } from '../guest/http.ts';
import { BAD_TARGET, type Gate } from './gate.ts';
import { refusalOf, refuse, relayRequest, statusText } from './relay.ts';
import { parseTarget } from './rules.ts';

async function passRequest(gate: Gate, incoming: IncomingMessage, response: ServerResponse): Promise<void> {
  const [, authority = '', rest = ''] = /^http:\/\/([^/?#]+)(.*)$/is.exec(incoming.url ?? '') ?? [];
  const target = parseTarget(/:\d+$/.test(authority) ? authority : `${authority}:80`);
  const opened = target ? await gate.open(target, 'http') : BAD_TARGET;
  if ('status' in opened) return refuse(response, opened);
  const { socket, proxy } = opened;
  if (response.destroyed) return void socket.destroy();
  const path = rest.startsWith('/') ? rest : `/${rest}`;
  const login = proxy && proxyLogin(proxy);
  // The host's proxy might go by Host, and not by the URL that was judged.
  const host = proxy ? authority : (incoming.headers.host ?? authority);
  const headers = { host, ...(login && { 'proxy-authorization': login }) };
  relayRequest(incoming, response, socket, proxy ? `http://${authority}${path}` : path, headers);
}

async function passTunnel(gate: Gate, { url = '' }: IncomingMessage, guest: Duplex, head: Buffer): Promise<void> {
  guest.on('error', () => {});
  if (head.length > 0) guest.unshift(head);
  const refusal = await gate.tunnel(url, () => {
    if (guest.destroyed) return undefined;
    guest.write('HTTP/1.1 200 Connection established\r\n\r\n');
    return guest;
  });
  if (!refusal) return;
  const body = `${statusText(refusal)}\n`;
  const lines = [
    `HTTP/1.1 ${refusal.status} ${statusText(refusal)}`,
    `Content-Length: ${body.length}`,
    'Connection: close',
  ];
  guest.resume().end(`${lines.join('\r\n')}\r\n\r\n${body}`);
}

/** The gate as an HTTP proxy. It listens nowhere: it is handed each connection. */
export function createProxy(gate: Gate): Server {
  const server = createRelayServer((incoming, response) => {
    passRequest(gate, incoming, response).catch((error) => refuse(response, refusalOf(error)));
  });
  return server.on('connect', (incoming, guest, head) => {
    passTunnel(gate, incoming, guest, head).catch(() => guest.destroy());
  });
}
