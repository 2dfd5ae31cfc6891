import { type AddressInfo, createServer, Socket } from 'node:net';
import { hostname } from 'node:os';
import { dial } from './dial.ts';
import { REDIRECT_VARIABLE, TUNNEL_VARIABLE } from './job.ts';
import { joinStreams } from './streams.ts';

/*
 * Preloaded into Node programs, whose `fetch`, WebSockets and database clients ignore proxy variables. A connection is
 * turned to a forward, or else to a tunnel through the gate. The URL, the Host header and the name that TLS checks
 * stay as they were.
 */

const OWN_HOST = /^((.*\.)?localhost|127\.0\.0\.1|0\.0\.0\.0|::1?|::ffff:127\.0\.0\.1)$/i;

const connect = Socket.prototype.connect as (...args: unknown[]) => Socket;

/** A socket cannot be given a connection that is already open, so it gets a port that leads there once. */
async function portOfTunnel(host: string, port: number): Promise<number> {
  const far = await dial({ host: host.includes(':') ? `[${host}]` : host, proxied: true }, port);
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (near) => {
    server.close();
    joinStreams(near.unref(), far.unref());
  });
  // Under the cluster module, a port that is not exclusive would be shared by all workers.
  await new Promise<void>((resolve) => server.listen({ host: '127.0.0.1', port: 0, exclusive: true }, resolve));
  far.unref();
  return (server.unref().address() as AddressInfo).port;
}

function connectByGate(this: Socket, ...args: unknown[]): Socket {
  // net.connect() passes its arguments on as one array.
  const list: unknown[] = Array.isArray(args[0]) ? args[0] : args;
  const options = (typeof list[0] === 'object' ? list[0] : { port: list[0], host: list[1] }) as Record<string, unknown>;
  const { host, port, path } = options ?? {};
  if (typeof host !== 'string' || path) return connect.apply(this, args);
  const listener = list.find((argument) => typeof argument === 'function');
  const connectHere = (near: number) => connect.call(this, { ...options, host: '127.0.0.1', port: near }, listener);
  const forward = redirects[`${host}:${port}`];
  if (forward !== undefined) return connectHere(forward);
  if (!process.env[TUNNEL_VARIABLE] || OWN_HOST.test(host) || host === hostname()) return connect.apply(this, args);
  // While this is set, writes wait.
  Object.assign(this, { connecting: true });
  portOfTunnel(host, Number(port)).then(
    (near) => this.destroyed || connectHere(near),
    (error) => this.destroy(error),
  );
  return this;
}

// Deno loads this file too, and there reading a variable or dialling another address needs the user's permission.
const isSupported = !process.versions.deno && Number.parseInt(process.versions.node, 10) >= 10;
const redirects: Record<string, number> = isSupported ? JSON.parse(process.env[REDIRECT_VARIABLE] ?? '{}') : {};
if (isSupported) Socket.prototype.connect = connectByGate;
