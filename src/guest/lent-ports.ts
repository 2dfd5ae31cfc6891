import { once } from 'node:events';
import type { AddressInfo, Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { proxyAnswered } from '../net/dial.ts';
import { type HostPort, urlHostPort } from '../net/hosts.ts';
import { carry, listenInGuest } from './connections.ts';

/* The launcher's side of redirect.ts. The connection is carried here, so that it outlasts the program that made it. */

type Tunnel = (target: Required<HostPort>) => Promise<Duplex>;

/** Answers HOST:PORT with a port that leads there once. It is kept for as long as `asking` is open. */
async function lendPort(asking: Socket, tunnel: Tunnel): Promise<void> {
  const left = new Promise((resolve) => asking.once('end', resolve).once('close', resolve));
  const far = await tunnel(urlHostPort(`http://${await once(asking, 'data')}`));
  const server = await listenInGuest('127.0.0.1', 0, (near) => {
    server.close();
    asking.end();
    void carry(near, far);
  });
  asking.write(JSON.stringify(server.address()));
  await left;
  // The program may have connected just before it left.
  await new Promise(setImmediate);
  if (server.listening) far.destroy();
  server.close();
  asking.destroy();
}

/** Programs go by the code when they decide whether to try again. */
function describe({ message, status, code }: NodeJS.ErrnoException & { status?: number }) {
  return { message: status ? proxyAnswered(`${status} ${message}`) : message, code };
}

/** Returns the port at which redirect.ts asks. */
export async function lendPorts(tunnel: Tunnel): Promise<number> {
  const server = await listenInGuest('127.0.0.1', 0, (asking) =>
    lendPort(asking, tunnel).catch((error) => asking.end(JSON.stringify(describe(error)))),
  );
  return (server.address() as AddressInfo).port;
}
