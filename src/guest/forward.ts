import type { AddressInfo } from 'node:net';
import type { Duplex } from 'node:stream';
import { expectAnswer } from '../net/dial.ts';
import { isLocalhost, isLoopbackAddress } from '../net/hosts.ts';
import { passOver } from '../protocol/debug.ts';
import type { Forward, Route } from '../protocol/job.ts';
import { carry, listenInGuest } from './connections.ts';

export type Dial = (route: Route, port: number) => Promise<Duplex>;

/** Listens on the guest's loopback and joins each connection to the one that `upstream` opens. Returns the port. */
export async function relay(host: string, port: number, upstream: () => Promise<Duplex>): Promise<number> {
  const server = await listenInGuest(host, port, (near) => carry(near, upstream()));
  return (server.address() as AddressInfo).port;
}

/** The first result of `attempt` over the routes, or an error that says how each one failed. */
export async function overRoutes<T>(routes: Route[], port: number, attempt: (route: Route) => Promise<T>): Promise<T> {
  const failures: string[] = [];
  for (const route of routes) {
    try {
      return await attempt(route);
    } catch (error) {
      failures.push(
        `${route.host}:${port} ${route.proxied ? 'through the proxy' : 'directly'}: ${(error as Error).message}`,
      );
    }
  }
  throw new Error(failures.join('; '));
}

/**
 * Takes the port over when another job in this sandbox, which forwards it for now, has ended. Whoever has the first
 * address takes the second too, if the guest has it.
 */
async function relayWhenFree(hosts: string[], port: number, upstream: () => Promise<Duplex>): Promise<void> {
  const [host = '', ...others] = hosts;
  try {
    await relay(host, port, upstream);
    if (others.length > 0) await relayWhenFree(others, port, upstream).catch(passOver('a forwarded port'));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error;
    setTimeout(() => relayWhenFree(hosts, port, upstream).catch(passOver('a forwarded port')), 50);
  }
}

/** Opens one forward. Returns another port if the guest cannot listen at the address itself, else undefined. */
export async function openForward(
  { host, port, routes, at = host, probe }: Forward,
  dial: Dial,
): Promise<number | undefined> {
  let usable = routes;
  if (probe) {
    const answering = await overRoutes(routes, port, async (route) => {
      await expectAnswer(await dial(route, port), host, probe);
      return route;
    });
    usable = [answering];
  }
  // Programs can dial such an address themselves.
  if (usable.every((route) => !route.proxied && route.host === host)) return undefined;
  const upstream = () => overRoutes(usable, port, (route) => dial(route, port));
  if (isLocalhost(host) || isLoopbackAddress(at)) {
    try {
      await relayWhenFree(isLocalhost(host) ? ['127.0.0.1', '::1'] : [at], port, upstream);
      return undefined;
    } catch {
      // Ports below 1024 may need a privilege that the guest lacks.
    }
  }
  return relay('127.0.0.1', 0, upstream);
}
