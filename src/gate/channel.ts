import { watch } from 'node:fs';
import type { Server } from 'node:http';
import { createServer, type Http2Session, type IncomingHttpHeaders, type ServerHttp2Stream } from 'node:http2';
import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import * as z from 'zod/mini';
import { randomHex } from '../base/ids.ts';
import { parseJson } from '../base/json.ts';
import { optionalText } from '../base/record.ts';
import { APPS_FILE } from '../model/apps.ts';
import { RULES_FILE } from '../model/stored-rules.ts';
import { asConnection } from '../net/http2-patches.ts';
import { passOver } from '../protocol/debug.ts';
import {
  CHANNEL_PATHS,
  CHANNEL_SETTINGS,
  CODE_HEADER,
  DETAIL_HEADER,
  type Order,
  type Status,
  WIDE_WINDOWS,
} from '../protocol/job.ts';
import { serveCaught } from './caught.ts';
import { lateForwards } from './forwards.ts';
import { Gate, type GateOptions } from './gate.ts';
import { createProxy } from './proxy.ts';

/*
 * The host's end of the channel: HTTP/2 over one private byte stream, with the guest launcher as the client. A stream
 * is a CONNECT, or one of CHANNEL_PATHS.
 */

/** The guest is not trusted. Flow control bounds what each stream holds. */
const LIMITS = {
  settings: { ...CHANNEL_SETTINGS, maxConcurrentStreams: 1024, maxHeaderListSize: 16 * 1024 },
  maxSessionMemory: 256,
  // What was on its way for a stream that has been reset counts as invalid, and a task may reset any number.
  maxSessionInvalidFrames: 2 ** 32 - 1,
  maxHeaderListPairs: 16,
};

const statusSchema: z.ZodMiniType<Status> = z.union([
  z.object({ event: z.literal(['started', 'unsent']) }),
  z.object({ event: z.literal('exited'), code: z.int().check(z.gte(0), z.lte(255)) }),
  z.object({ event: z.literal('unreachable'), host: z.string(), port: z.number(), message: z.string() }),
  z.object({ event: z.literal('listening'), port: z.int().check(z.gte(1), z.lte(65535)) }),
  z.object({ event: z.literal('exposed'), message: z.string() }),
  z.object({ event: z.literal('failed'), message: z.string(), fix: optionalText, exitCode: z.optional(z.number()) }),
]);

/** What takes each of a command's streams, by name, where the channel carries them. Each is opened once. */
export type StdioStreams = Map<string, (stream: Duplex) => void>;

export interface Channel {
  /** False if the guest is not listening. */
  send(order: Order): boolean;
  /** Joins a connection of the host to a port of the guest's loopback. */
  passIn(near: Duplex, port: number): void;
  close(): void;
}

/** Sends the forwards for a rule that is added, or an app that is started, while the job runs. */
function followRules(options: GateOptions, send: Channel['send']): () => void {
  const { stateDir } = options;
  const sendPorts = () => {
    for (const forward of lateForwards(stateDir, options)) send({ forward });
  };
  try {
    const watcher = watch(
      stateDir,
      { persistent: false },
      (_, name) => [RULES_FILE, APPS_FILE].includes(name ?? '') && sendPorts(),
    );
    watcher.on('error', passOver('the channel'));
    return () => watcher.close();
  } catch {
    // At the user's limit of watches, such a port opens with the next task.
    return () => {};
  } finally {
    sendPorts();
  }
}

function widenIfAsked(session: Http2Session): void {
  session.once('remoteSettings', ({ initialWindowSize }) => {
    if (initialWindowSize !== WIDE_WINDOWS.whole || session.destroyed) return;
    session.settings({ initialWindowSize: WIDE_WINDOWS.streamToHost });
    session.setLocalWindowSize(WIDE_WINDOWS.whole);
  });
}

export function serveChannel(
  socket: Duplex,
  options: GateOptions,
  onStatus: (status: Status) => void,
  stdio?: StdioStreams,
): Channel {
  const gate = new Gate(options);
  let orders: ServerHttp2Stream | undefined;
  let stopFollowing = () => {};
  let resets: ServerHttp2Stream | undefined;
  const streams = new Map<number, Duplex>();
  const inbound = new Map<string, Duplex>();
  let proxy: Server | undefined;

  async function serve(stream: ServerHttp2Stream, headers: IncomingHttpHeaders): Promise<void> {
    const accept = () => {
      if (stream.closed || stream.destroyed) return undefined;
      stream.respond({ ':status': 200 });
      return stream;
    };
    const answer = (status: number, detail = '', code?: string) =>
      stream.respond(
        { ':status': status, [DETAIL_HEADER]: encodeURI(detail), [CODE_HEADER]: code },
        { endStream: true },
      );
    const detail = decodeURI(String(headers[DETAIL_HEADER]));
    if (headers[':method'] === 'CONNECT') {
      const refusal = await gate.tunnel(headers[':authority'] ?? '', accept);
      if (refusal) answer(refusal.status, refusal.message, refusal.code);
    } else if (headers[':path'] === CHANNEL_PATHS.caught) {
      if (accept()) await serveCaught(gate, detail, stream);
    } else if (headers[':path'] === CHANNEL_PATHS.status) {
      onStatus(statusSchema.parse(parseJson(detail)));
      answer(200);
    } else if (headers[':path'] === CHANNEL_PATHS.inbound && inbound.has(detail)) {
      if (accept()) gate.join(stream, inbound.get(detail) as Duplex);
      inbound.delete(detail);
    } else if (headers[':path'] === CHANNEL_PATHS.stdio && stdio?.has(detail)) {
      if (accept()) stdio.get(detail)?.(stream);
      stdio.delete(detail);
    } else if (headers[':path'] === CHANNEL_PATHS.route) {
      answer(gate.leavesToBackend(detail) ? 200 : 409);
    } else if (headers[':path'] === CHANNEL_PATHS.proxy) {
      proxy ??= createProxy(gate);
      if (accept()) proxy.emit('connection', stream);
    } else if (headers[':path'] === CHANNEL_PATHS.resets && !resets) {
      resets = accept()?.on('readable', () => {
        for (let id = stream.read(4); id?.length === 4; id = stream.read(4)) streams.get(id.readUInt32BE())?.destroy();
      });
    } else if (headers[':path'] === CHANNEL_PATHS.sent) {
      while (gate.isSending() && !stream.destroyed) await sleep(10);
      answer(200);
    } else if (headers[':path'] === CHANNEL_PATHS.orders && !orders) {
      orders = accept();
      if (orders) stopFollowing = followRules(options, send);
    } else {
      stream.destroy();
    }
  }

  const server = createServer(LIMITS).on('stream', (stream, headers) => {
    const { id = 0 } = stream;
    streams.set(id, asConnection(stream));
    stream.once('close', () => streams.delete(id));
    serve(stream, headers).catch(() => stream.destroy());
  });
  server.on('session', widenIfAsked);
  server.emit('connection', socket.on('error', passOver('the channel')));
  const send = (order: Order) => {
    if (!orders?.writable) return false;
    orders.write(`${JSON.stringify(order)}\n`);
    return true;
  };
  const passIn = (near: Duplex, port: number) => {
    const id = randomHex(16);
    inbound.set(
      id,
      near.once('close', () => inbound.delete(id)),
    );
    if (!send({ connect: port, id })) near.destroy();
  };
  const close = () => {
    process.off('exit', close);
    stopFollowing();
    gate.close();
    socket.destroy();
  };
  process.on('exit', close);
  return { send, passIn, close };
}
