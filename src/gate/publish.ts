import { createServer, type Socket } from 'node:net';
import { Exit, errorCode, Failure } from '../base/failure.ts';
import type { PublishedPort } from '../model/apps.ts';
import { bareHost } from '../net/hosts.ts';
import { LOOPBACK, listen } from '../net/listen.ts';
import { passOver } from '../protocol/debug.ts';
import { formatPublished, type Published } from '../settings/development-options.ts';

/** The job that carries the connections in, once there is one. */
type Carrier = () => { passIn(socket: Socket, port: number): void } | undefined;

function cannotListen(wanted: Published, error: unknown): Failure {
  const what = `--publish ${formatPublished(wanted)} cannot be listened at (${errorCode(error)}).`;
  return new Failure(Exit.usage, what, 'Name a free port, and an address that this host has.');
}

/** For a caller that must have these very ports. */
export async function requireFree(wanted: Published[]): Promise<void> {
  for (const each of wanted) {
    const server = createServer();
    await listen(server, each.hostPort, bareHost(each.address ?? LOOPBACK)).catch((error) => {
      throw cannotListen(each, error);
    });
    await new Promise((resolve) => server.close(resolve));
  }
}

/** Where the wanted port of the host is taken, as by another task, a free one is used. */
export async function publishPorts(wanted: Published[], carrier: Carrier): Promise<PublishedPort[]> {
  const published: PublishedPort[] = [];
  for (const each of new Map(wanted.map((one) => [formatPublished(one), one])).values()) {
    const { address = LOOPBACK, hostPort, port } = each;
    const server = createServer({ allowHalfOpen: true, noDelay: true, pauseOnConnect: true }, (socket) => {
      const job = carrier();
      if (job) job.passIn(socket.on('error', passOver('a published port')), port);
      else socket.destroy();
    });
    server.on('error', passOver('a published port')).unref();
    const bound = await listen(server, hostPort, bareHost(address))
      .catch(() => listen(server, 0, bareHost(address)))
      .catch((error) => Promise.reject(cannotListen(each, error)));
    published.push({ host_port: bound, port, url: `http://${address}:${bound}` });
  }
  return published;
}

export function describePort({ port, url }: PublishedPort): string {
  return `port ${port} of the sandbox is at ${url} on the host.`;
}
