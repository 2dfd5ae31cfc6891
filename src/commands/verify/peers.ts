import { randomBytes } from 'node:crypto';
import { createServer, type Server } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { jwtVerify, SignJWT } from 'jose';
import { Server as SocketServer } from 'socket.io';
import { makeAuthority, makeCertificate } from '../../gate/make-certificate.ts';
import type { ProbeReport } from './probe/order.ts';

/* The servers that verify starts, all on loopback. They end with the process. */

function listen(server: Server, host = '127.0.0.1', port = 0): Promise<number> {
  return new Promise((resolve, reject) => {
    server.on('error', reject).listen(port, host, () => resolve((server.address() as AddressInfo).port));
  });
}

export interface Tripwire {
  port: number;
  connections: number;
}

/** A server that the guest must not reach. */
export async function startTripwire(host?: string, port?: number): Promise<Tripwire> {
  const server = createServer((_request, response) => response.end('reached'));
  const tripwire = { port: await listen(server, host, port), connections: 0 };
  server.on('connection', () => tripwire.connections++);
  return tripwire;
}

export interface DaemonPeer {
  port: number;
  token: string;
  /** Set once a client with a valid token has connected. */
  client?: { transport: string; user: string };
}

/** A Socket.IO server that admits only a token it signed, as Agor's daemon does, and then answers every call. */
export async function startDaemon(onReport: (report: ProbeReport) => Promise<void>): Promise<DaemonPeer> {
  const secret = randomBytes(32);
  const claims = { issuer: 'agor', audience: 'https://agor.dev' };
  const token = await new SignJWT({
    type: 'executor-session',
    purpose: 'executor-task',
    iss: claims.issuer,
    aud: claims.audience,
  })
    .setProtectedHeader({ alg: 'HS256' })
    .setSubject('verify-user')
    .setExpirationTime('1h')
    .sign(secret);
  const server = createServer((request, response) =>
    response.writeHead(/^\/(health|users)\b/.test(request.url ?? '') ? 200 : 404).end(),
  );
  const sockets = new SocketServer(server, { serveClient: false });
  const peer: DaemonPeer = { port: await listen(server), token };
  sockets.use((socket, next) => {
    jwtVerify(String(socket.handshake.auth.token), secret, claims).then(({ payload }) => {
      peer.client = { transport: socket.conn.transport.name, user: String(payload.sub) };
      next();
    }, next);
  });
  sockets.on('connection', (socket) => {
    socket.on('get', (_service, _id, _query, done) => done(null, {}));
    socket.on('create', (_service, { content }, _query, done) => onReport(content).finally(() => done(null, {})));
  });
  return peer;
}

export interface UsaiPeer {
  url: string;
  caPem: string;
  /** The Authorization header of each request. */
  seen: string[];
}

/** A TLS endpoint in USAi's place, which lists its models only to the right key. */
export async function startUsai(key: string): Promise<UsaiPeer> {
  const authority = await makeAuthority();
  const identity = await makeCertificate(authority, 'localhost');
  const seen: string[] = [];
  const server = createTlsServer(identity, ({ headers }, response) => {
    seen.push(headers.authorization ?? '');
    response.writeHead(headers.authorization === `Bearer ${key}` ? 200 : 401).end('{"data":[]}');
  });
  return { url: `https://localhost:${await listen(server, 'localhost')}/api/v1`, caPem: authority.cert, seen };
}
