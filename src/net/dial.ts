import { ADDRCONFIG, promises } from 'node:dns';
import type { Socket } from 'node:net';
import { unescape as decodeLeniently } from 'node:querystring';
import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Route } from '../protocol/job.ts';
import { connectTo } from './connect.ts';
import { bareHost } from './hosts.ts';

const DIAL_MS = 10_000;

async function lookUp(host: string): Promise<string[]> {
  const late = sleep(DIAL_MS, undefined, { ref: false }).then(() => Promise.reject(new Error('timed out')));
  const found = await Promise.race([promises.lookup(bareHost(host), { all: true, hints: ADDRCONFIG }), late]);
  return found.map(({ address }) => address);
}

async function open(host: string, port: number): Promise<Socket> {
  try {
    return await connectTo(await lookUp(host), port, DIAL_MS);
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    throw new Error(code ?? message);
  }
}

function readHead(socket: Socket): Promise<string> {
  return new Promise((resolve, reject) => {
    let seen = Buffer.alloc(0);
    const closed = () => reject(new Error('the proxy gave no answer'));
    const take = (chunk: Buffer) => {
      seen = Buffer.concat([seen, chunk]);
      const end = seen.indexOf('\r\n\r\n');
      if (end < 0) return void (seen.length > 64 * 1024 && socket.destroy());
      socket.pause().off('data', take).off('end', closed).off('close', closed);
      // The far side's first bytes can share a packet with the proxy's reply.
      if (seen.length > end + 4) socket.unshift(seen.subarray(end + 4));
      resolve(seen.toString('latin1', 0, seen.indexOf('\r\n')));
    };
    socket.on('data', take).once('end', closed).once('close', closed).resume();
  });
}

export function proxyLogin({ username, password }: URL): string | undefined {
  const login = decodeLeniently(`${username}:${password}`);
  return username ? `Basic ${Buffer.from(login).toString('base64')}` : undefined;
}

export const proxyAnswered = (status: string) => `the proxy answered ${status}`;

/** Asks the proxy at the other end of `socket` for a tunnel. */
export async function requestTunnel(socket: Socket, target: string, login: string | undefined): Promise<Socket> {
  const authorization = login ? `Proxy-Authorization: ${login}\r\n` : '';
  socket.write(`CONNECT ${target} HTTP/1.1\r\nHost: ${target}\r\n${authorization}\r\n`);
  try {
    const status = (await readHead(socket)).replace(/^\S+ /, '');
    if (!status.startsWith('200')) throw new Error(proxyAnswered(status));
  } catch (error) {
    socket.destroy();
    throw error;
  }
  return socket;
}

async function tunnel(target: string): Promise<Socket> {
  const address = process.env.HTTP_PROXY ?? process.env.http_proxy;
  if (!address) throw new Error('HTTP_PROXY is not set');
  const proxy = new URL(address);
  const socket = await open(proxy.hostname, Number(proxy.port) || 80).catch((error: Error) => {
    throw new Error(`the proxy is down (${error.message})`);
  });
  return requestTunnel(socket, target, proxyLogin(proxy));
}

export function dial(route: Route, port: number): Promise<Socket> {
  return route.proxied ? tunnel(`${route.host}:${port}`) : open(route.host, port);
}

/** Resolves when a server answers. A connection proves nothing, since proxies and VMs accept before they dial. */
export async function expectAnswer(socket: Duplex, host: string, protocol: 'http' | 'https' | 'tls'): Promise<void> {
  const tls = protocol === 'http' ? undefined : await import('node:tls');
  return new Promise<void>((resolve, reject) => {
    const silent = () => reject(new Error('connected, but nothing answered'));
    setTimeout(silent, DIAL_MS).unref();
    socket.once('end', silent).once('close', silent);
    const ask = (stream: Duplex) => {
      // The gate answers in this way for a server that it cannot reach.
      stream.once('data', (head) => {
        const [, cause] = /^HTTP\S+ 502 (agor-sandbox: .*)/.exec(String(head)) ?? [];
        if (cause) reject(new Error(cause));
        else resolve();
      });
      stream.resume().write(`GET /health HTTP/1.1\r\nHost: ${host}\r\nConnection: close\r\n\r\n`);
    };
    if (!tls) return ask(socket);
    // No secret is sent on this connection. The command makes its own, and checks the certificate.
    const servername = /^[\d.]+$|^\[/.test(host) ? undefined : host;
    const secured = tls.connect({ socket, servername, rejectUnauthorized: false }).on('error', silent);
    secured.once('secureConnect', () => (protocol === 'tls' ? resolve() : ask(secured)));
  }).finally(() => socket.destroy());
}
