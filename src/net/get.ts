import { type IncomingMessage, request } from 'node:http';
import { isIP, type Socket } from 'node:net';
import { connect, createSecureContext } from 'node:tls';
import type { Route } from '../protocol/job.ts';
import { dial } from './dial.ts';
import { bareHost } from './hosts.ts';

export interface Get {
  port: number;
  tls?: boolean;
  path: string;
  token?: string;
}

/** The head of the answer to a GET by one route. */
export async function getBy(route: Route, { port, tls, path, token }: Get): Promise<IncomingMessage> {
  // Made first, since it is slow, and msb puts the key in only while the answer from DNS is fresh.
  const secureContext = tls ? createSecureContext() : undefined;
  const plain = await dial(route, port);
  const host = bareHost(route.host);
  // A server that is only looked for has been reached, whatever certificate it has.
  const rejectUnauthorized = token !== undefined;
  const socket: Socket = tls
    ? connect({ socket: plain, host, servername: isIP(host) ? undefined : host, rejectUnauthorized, secureContext })
    : plain.resume();
  const headers = {
    host: `${route.host}:${port}`.replace(/:443$/, ''),
    ...(token && { authorization: `Bearer ${token}` }),
  };
  return new Promise<IncomingMessage>((resolve, reject) => {
    const outgoing = request({ path, headers, createConnection: () => socket, signal: AbortSignal.timeout(15_000) });
    outgoing.on('response', resolve).on('error', reject).end();
  }).finally(() => socket.destroy());
}
