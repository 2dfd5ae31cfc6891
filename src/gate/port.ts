import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type RequestListener } from 'node:http';
import { connect, createServer as createTcpServer } from 'node:net';
import { dirname, join } from 'node:path';
import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { createServer as createTlsServer } from 'node:tls';
import * as z from 'zod/mini';
import { digest, randomHex } from '../base/ids.ts';
import { identify, isAlive } from '../base/processes.ts';
import { processSchema, tryReadJson } from '../base/record.ts';
import { requestTunnel } from '../net/dial.ts';
import { LOOPBACK, listen } from '../net/listen.ts';
import { joinStreams } from '../net/streams.ts';
import { passOver } from '../protocol/debug.ts';
import { CHANNEL_TLS } from '../protocol/job.ts';

/*
 * The one port of the host that a sandbox's owner holds open. It serves the host services by HTTP, and the channel of a
 * backend that can pass no descriptor. That comes as TLS, keyed by the job's token, since msb reads and blocks what is
 * in the clear. A job may be another process's, so its channel is passed on to a port of that process.
 */

export interface GatePort {
  number: number;
  serve(listener: RequestListener): void;
  close(): void;
}

const MOST_CONNECTIONS = 128;
/** How long the last holder of a port gets to let go of it. */
const HANDOVER_MS = 5000;
const TLS_HANDSHAKE = 0x16;

/** A job that waits for its guest launcher, as a file in the sandbox's private folder says. */
const waitingSchema = z.object({ ...processSchema.shape, port: z.number(), token: z.string() });

function waitingFile(runDir: string, id: string): string {
  return join(runDir, 'channels', digest(id));
}

function channelServer(runDir: string) {
  const jobs = new WeakMap<Duplex, z.infer<typeof waitingSchema>>();
  const pskCallback = (socket: Duplex, id: string) => {
    const waiting = tryReadJson(waitingFile(runDir, id), waitingSchema);
    // The port of a process that was killed may be a stranger's by now.
    if (!waiting || !isAlive(waiting)) return null;
    jobs.set(socket, waiting);
    return Buffer.from(waiting.token);
  };
  return createTlsServer({ ...CHANNEL_TLS, pskCallback }, (guest) => {
    const { port = 0, token = '' } = jobs.get(guest.on('error', passOver("the gate's port"))) ?? {};
    const job = connect({ host: LOOPBACK, port, noDelay: true }).on('error', passOver("the gate's port"));
    requestTunnel(job, `${token}:1`, undefined).then(
      () => joinStreams(guest, job),
      () => guest.destroy(),
    );
  });
}

/** Listens on a free port, or on `wanted` once the process that made the sandbox has let go of it. */
export async function openPort(runDir: string, wanted = 0): Promise<GatePort> {
  const [channels, services] = [channelServer(runDir), createServer((_, response) => response.writeHead(404).end())];
  const server = createTcpServer({ noDelay: true }, (socket) => {
    socket.on('error', passOver("the gate's port")).once('data', (first) => {
      socket.pause().unshift(first);
      if (first[0] === TLS_HANDSHAKE) channels.emit('connection', socket);
      else services.emit('connection', socket.resume());
    });
  });
  server.on('error', passOver("the gate's port")).unref().maxConnections = MOST_CONNECTIONS;
  for (const deadline = Date.now() + HANDOVER_MS; ; await sleep(10)) {
    try {
      return {
        number: await listen(server, wanted),
        serve: (listener) => services.removeAllListeners('request').on('request', listener),
        close: () => server.close(),
      };
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** Waits for one job's guest launcher. Its token works once, and is used before the command starts. */
export async function expectChannel(runDir: string, serve: (socket: Duplex) => void) {
  const [id, token] = [randomHex(16), randomHex(48)];
  const file = waitingFile(runDir, id);
  const server = createServer((_, response) => response.destroy()).on('connect', ({ url = '' }, socket) => {
    if (!server.listening || digest(url) !== digest(`${token}:1`)) return socket.destroy();
    close();
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    return serve(socket.once('end', () => socket.destroy()));
  });
  const close = () => {
    server.close();
    rmSync(file, { force: true });
  };
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, JSON.stringify({ ...identify(process.pid), port: await listen(server.unref()), token }));
  return { key: { id, token }, close };
}
