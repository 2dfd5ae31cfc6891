import { Socket } from 'node:net';
import { REDIRECT_VARIABLE } from './job.ts';

/*
 * Preloaded into Node programs when a forward cannot listen at its own address: a daemon on another machine, or a
 * port below 1024. Their WebSocket clients ignore proxy variables, so the connection is turned to the forward here.
 * The URL, the Host header and the name that TLS checks stay as they were.
 */

const redirects: Record<string, number> = JSON.parse(process.env[REDIRECT_VARIABLE] ?? '{}');
const connect = Socket.prototype.connect as (...args: unknown[]) => Socket;

Socket.prototype.connect = function (this: Socket, ...args: unknown[]): Socket {
  // net.connect() passes its arguments on as one array.
  const list: unknown[] = Array.isArray(args[0]) ? args[0] : args;
  const options = list[0] as { host?: string; port?: number | string } | undefined;
  const port = redirects[`${options?.host}:${options?.port}`];
  if (port !== undefined) list[0] = { ...options, host: '127.0.0.1', port };
  return connect.apply(this, args);
};
