import dns from 'node:dns';
import { isIP, Socket } from 'node:net';
import { hostname } from 'node:os';
import { withBrackets } from '../net/hosts.ts';
import { REDIRECT_VARIABLE, TUNNEL_VARIABLE } from '../protocol/job.ts';

/*
 * Preloaded into Node programs, whose `fetch`, WebSockets and database clients ignore proxy variables. A connection is
 * turned to a forward, or else to a tunnel through the gate. The URL, the Host header and the name that TLS checks
 * stay as they were.
 */

const OWN_HOST = /^((.*\.)?localhost|127\.0\.0\.1|0\.0\.0\.0|::1?|::ffff:127\.0\.0\.1)$/i;

const OWN_LOOKUP_MS = 100;

// Taken now, since a test may replace them.
const { setTimeout, clearTimeout } = global;
const nodesLookup = dns.lookup;
const connect = Socket.prototype.connect as (...args: unknown[]) => Socket;

/** A socket cannot be given a connection that is already open, so the launcher lends it a port that leads there. */
function askForPort(socket: Socket, target: string, use: (port: number) => void): void {
  const asking = connect.call(new Socket(), { host: '127.0.0.1', port: Number(process.env[TUNNEL_VARIABLE]) });
  socket.once('close', () => asking.destroy());
  asking.on('error', (error) => socket.connecting && socket.destroy(error)).write(target);
  asking.once('data', (answer) => {
    const { port, message, code } = JSON.parse(String(answer));
    if (message) socket.destroy(Object.assign(new Error(message), code && { code }));
    else use(port);
  });
}

/** Tests often lead a name to their own server by a lookup of their own. One that asks DNS may never answer in here. */
function lookUpOwn(host: string, lookup: typeof dns.lookup): Promise<string | undefined> {
  if (lookup === nodesLookup || isIP(host)) return Promise.resolve(undefined);
  return new Promise((resolve) => {
    const timer = setTimeout(() => resolve(undefined), OWN_LOOKUP_MS);
    lookup(host, { all: true }, (_, found) => {
      clearTimeout(timer);
      const address = typeof found === 'string' ? found : found?.[0]?.address;
      resolve(OWN_HOST.test(address ?? '') ? address : undefined);
    });
  });
}

function connectByGate(this: Socket, ...args: unknown[]): Socket {
  // net.connect() passes its arguments on as one array.
  const list: unknown[] = Array.isArray(args[0]) ? args[0] : args;
  const options = (typeof list[0] === 'object' ? list[0] : { port: list[0], host: list[1] }) as Record<string, unknown>;
  const { host, port, path } = options ?? {};
  if (typeof host !== 'string' || !host || path) return connect.apply(this, args);
  const forward = redirects[`${host}:${port}`];
  const isOwn = !process.env[TUNNEL_VARIABLE] || OWN_HOST.test(host) || host === hostname();
  if (forward === undefined && isOwn) return connect.apply(this, args);
  // A lookup that never answers leaves the socket as any other that is connecting. Node looks up no address.
  const listener = list.find((argument) => typeof argument === 'function');
  connect.call(this, { ...options, host: isIP(host) ? 'localhost' : host, lookup() {} }, listener);
  const connectTo = (near: unknown, at = '127.0.0.1') =>
    this.connecting && connect.call(this, { ...options, host: at, port: near });
  const target = `${withBrackets(host)}:${port}`;
  if (forward !== undefined) {
    connectTo(forward);
    return this;
  }
  lookUpOwn(host, (options.lookup as typeof dns.lookup) ?? dns.lookup)
    .then((own) => (own ? connectTo(port, own) : this.connecting && askForPort(this, target, connectTo)))
    .catch((error) => this.destroy(error));
  return this;
}

// Deno loads this file too, and there reading a variable or dialling another address needs the user's permission.
const isSupported = !process.versions.deno && Number.parseInt(process.versions.node, 10) >= 10;
const redirects: Record<string, number> = isSupported ? JSON.parse(process.env[REDIRECT_VARIABLE] ?? '{}') : {};
if (isSupported) Socket.prototype.connect = connectByGate;
