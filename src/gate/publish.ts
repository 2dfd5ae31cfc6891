import { createServer, type Socket } from 'node:net';
import { LOOPBACK, listen } from '../net/listen.ts';
import { passOver } from '../protocol/debug.ts';
import type { Published } from '../settings/development-options.ts';

/** As `ps` shows it. */
export interface PublishedPort {
  host_port: number;
  port: number;
  url: string;
}

/** The job that carries the connections in, once there is one. */
type Carrier = () => { passIn(socket: Socket, port: number): void } | undefined;

/** Listens on the host's loopback. Where the wanted port is taken, as by another task, a free one is used. */
export async function publishPorts(wanted: Published[], carrier: Carrier): Promise<PublishedPort[]> {
  const published: PublishedPort[] = [];
  for (const { hostPort, port } of new Map(wanted.map((each) => [`${each.hostPort}:${each.port}`, each])).values()) {
    const server = createServer({ allowHalfOpen: true, noDelay: true, pauseOnConnect: true }, (socket) => {
      const job = carrier();
      if (job) job.passIn(socket.on('error', passOver('a published port')), port);
      else socket.destroy();
    });
    const bound = await listen(server.on('error', passOver('a published port')).unref(), hostPort).catch(() =>
      listen(server),
    );
    published.push({ host_port: bound, port, url: `http://${LOOPBACK}:${bound}` });
  }
  return published;
}

export function describePort({ port, url }: PublishedPort): string {
  return `port ${port} of the sandbox is at ${url} on the host.`;
}
