import type { IncomingMessage, Server } from 'node:http';
import type { Duplex } from 'node:stream';
import { parseTarget } from '../model/rules.ts';
import { splitUrl } from '../net/http.ts';
import { passOver } from '../protocol/debug.ts';
import { BAD_TARGET, type Gate } from './gate.ts';
import type { Asked } from './handler.ts';
import { RefusalError, refuseByHand } from './relay.ts';
import { createRequestServer, refuseInside } from './serve.ts';

/** A request that names a whole URL. Some programs, as many versions of axios, leave even TLS to their proxy. */
function readRequest(gate: Gate, incoming: IncomingMessage): Asked {
  const { isTls, authority = '', path } = splitUrl(incoming);
  const target = parseTarget(authority, isTls ? 443 : 80);
  if (!target) throw new RefusalError(BAD_TARGET);
  incoming.headers.host ??= authority;
  return { gate, incoming, target, scheme: isTls ? 'https' : 'http', authority, path };
}

async function passTunnel(gate: Gate, { url = '' }: IncomingMessage, guest: Duplex, head: Buffer): Promise<void> {
  guest.on('error', passOver("a guest's tunnel"));
  if (head.length > 0) guest.unshift(head);
  const accept = () => {
    if (guest.destroyed) return undefined;
    guest.write('HTTP/1.1 200 Connection established\r\n\r\n');
    return guest;
  };
  const refusal = await gate.tunnel(url, accept);
  const target = parseTarget(url);
  if (!refusal) return;
  if (refusal.status !== 403 || !target) refuseByHand(guest, refusal);
  else if (accept()) await refuseInside(gate, target, guest, refusal);
}

/** The gate as an HTTP proxy. */
export function createProxy(gate: Gate): Server {
  return createRequestServer((incoming) => readRequest(gate, incoming)).on('connect', (incoming, guest, head) => {
    passTunnel(gate, incoming, guest, head).catch(() => guest.destroy());
  });
}
