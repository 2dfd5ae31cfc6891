import { once } from 'node:events';
import { createServer, type Server, type Socket } from 'node:net';
import type { Duplex, Readable } from 'node:stream';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { GATHERED, joinStreams } from '../net/streams.ts';
import { passOver } from '../protocol/debug.ts';
import { LINGER_MS } from '../protocol/job.ts';

/* The connections that the launcher carries for programs. A program takes its bytes as sent once they are here. */

const carried = new Map<Readable, Duplex | undefined>();
/** Counts connections, and the chunks that programs have sent. */
let news = 0;

export async function listenInGuest(host: string, port: number, serve: (near: Socket) => void): Promise<Server> {
  const server = createServer({ allowHalfOpen: true, noDelay: true, ...GATHERED }, (near) =>
    serve(near.on('error', passOver('a connection in the guest'))),
  );
  await once(server.on('error', passOver('a connection in the guest')).listen(port, host), 'listening');
  return server;
}

/** Has `sendTheRest` wait for what is on its way from `near` to `far`. */
export function waitFor(near: Readable, far: Duplex): void {
  news++;
  if (far.destroyed) carried.delete(near);
  else carried.set(near, far);
  far.once('close', () => carried.delete(near));
  // Unlike on(), this does not start the flow.
  near.prependListener('data', () => news++);
}

export async function carry(near: Socket, upstream: Duplex | Promise<Duplex>): Promise<void> {
  news++;
  carried.set(near, undefined);
  try {
    const far = await upstream;
    waitFor(near, far);
    joinStreams(near, far);
  } catch {
    carried.delete(near.destroy());
  }
}

/** A kernel goes on sending for a program that has ended, and so does this. False if nothing moves any more. */
export async function sendTheRest(untilHostHasSent: () => Promise<unknown>): Promise<boolean> {
  const send = async () => {
    await setImmediate();
    for (let seen = 0; seen < news; await untilHostHasSent()) {
      while ([...carried].some(([near, far]) => near.readableLength || far?.writableLength)) await setTimeout(2);
      seen = news;
    }
    return true;
  };
  const stall = async () => {
    for (let seen = -1; seen < news; await setTimeout(LINGER_MS)) seen = news;
    return false;
  };
  return Promise.race([send(), stall()]);
}
