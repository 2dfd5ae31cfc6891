import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type RequestListener } from 'node:http';
import { connect, type Socket } from 'node:net';
import { dirname, join } from 'node:path';
import type { Duplex } from 'node:stream';
import * as z from 'zod/mini';
import { readText } from '../base/files.ts';
import { digest, randomHex } from '../base/ids.ts';
import { parseJson } from '../base/json.ts';
import { LOOPBACK, listen } from '../base/listen.ts';
import { identify, isAlive } from '../base/processes.ts';
import { processSchema } from '../base/record.ts';
import { sleep } from '../base/time.ts';
import { requestChannel } from '../guest/dial.ts';
import { joinStreams } from '../guest/streams.ts';

/*
 * The one port of the host that a sandbox's owner holds open. It serves the host services, and the channel of a backend
 * that can pass no descriptor. A job may be another process's, so its channel is passed on to a port of that process,
 * which a file in the sandbox's private folder names.
 */

export interface GatePort {
  number: number;
  serve(listener: RequestListener): void;
  close(): void;
}

const MOST_CONNECTIONS = 128;
/** How long the last holder of a port gets to let go of it. */
const HANDOVER_MS = 5000;
const waitingSchema = z.object({ ...processSchema.shape, port: z.number() });

function waitingFile(runDir: string, token: string): string {
  return join(runDir, 'channels', digest(token));
}

function channelServer(onChannel: (token: string, socket: Duplex) => void) {
  const server = createServer((_, response) => response.writeHead(404).end());
  server.maxConnections = MOST_CONNECTIONS;
  server.on('upgrade', ({ url = '' }, socket) =>
    onChannel(
      url.slice(1),
      socket.on('error', () => {}),
    ),
  );
  return server.on('error', () => {}).unref();
}

function accept(socket: Duplex): Duplex {
  socket.write('HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: agor-sandbox\r\n\r\n');
  return socket;
}

async function dialJob(runDir: string, token: string): Promise<Socket> {
  const waiting = waitingSchema.parse(parseJson(readText(waitingFile(runDir, token)) ?? ''));
  // The port of a process that was killed may be a stranger's by now.
  if (!isAlive(waiting)) throw new Error('the job is gone');
  const socket = connect({ host: LOOPBACK, port: waiting.port, noDelay: true }).on('error', () => {});
  return requestChannel(socket, token);
}

/** Listens on a free port, or on `wanted` once the process that made the sandbox has let go of it. */
export async function openPort(runDir: string, wanted = 0): Promise<GatePort> {
  const server = channelServer((token, guest) =>
    dialJob(runDir, token).then(
      (job) => joinStreams(accept(guest), job),
      () => guest.destroy(),
    ),
  );
  for (const deadline = Date.now() + HANDOVER_MS; ; await sleep(10)) {
    try {
      return {
        number: await listen(server, wanted),
        serve: (listener) => server.removeAllListeners('request').on('request', listener),
        close: () => server.close(),
      };
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** Waits for one job's guest launcher. Its token works once, and is used before the command starts. */
export async function expectChannel(runDir: string, serve: (socket: Duplex) => void) {
  const token = randomHex(48);
  const file = waitingFile(runDir, token);
  const server = channelServer((given, socket) => {
    if (!server.listening || digest(given) !== digest(token)) return socket.destroy();
    close();
    return serve(accept(socket));
  });
  const close = () => {
    server.close();
    rmSync(file, { force: true });
  };
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, JSON.stringify({ ...identify(process.pid), port: await listen(server) }));
  return { token, close };
}
