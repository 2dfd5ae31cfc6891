import { type IncomingMessage, request } from 'node:http';
import { isIP, type Socket } from 'node:net';
import { connect, createSecureContext } from 'node:tls';
import { dial } from '../net/dial.ts';
import { bareHost } from '../net/hosts.ts';
import type { ClosedPort, Route } from '../protocol/job.ts';

/** A backend may drop a connection in silence, and every launch then waits this long. */
const CLOSED_MS = 3000;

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

/** The first address at which the daemon answers by the backend's own way, past the gate. */
export function findOpenWay(closed: ClosedPort[]): Promise<string | undefined> {
  const attempts = closed.flatMap(({ port, routes }) =>
    routes.map(async (route) => {
      const { statusCode } = await getBy(route, { port, tls: port === 443, path: '/health' });
      return statusCode === 200 ? `${route.host}:${port}` : Promise.reject();
    }),
  );
  const late = new Promise<undefined>((resolve) => setTimeout(resolve, CLOSED_MS, undefined).unref());
  return Promise.race([Promise.any(attempts).catch(() => undefined), late]);
}
