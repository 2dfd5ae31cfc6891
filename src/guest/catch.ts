import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect, type Server, type Socket } from 'node:net';
import { FIRST_PORT, nameAddress, portIn, SLOTS } from '../protocol/catch.ts';
import { passOver } from '../protocol/debug.ts';
import { CHANNEL_PATHS } from '../protocol/job.ts';
import type { GuestChannel } from './channel.ts';
import { carry, listenInGuest } from './connections.ts';
import { Names, serveNames } from './names.ts';

/* The guest launcher's part in protocol/catch.ts. */

const TRIAL_PORT = 258;

async function takeSlot(): Promise<{ slot: number; server: Server } | undefined> {
  for (let slot = 0; slot < SLOTS; slot++) {
    const server = await listenInGuest('0.0.0.0', FIRST_PORT + slot, () => {}).catch(() => undefined);
    if (server) return { slot, server };
  }
  return undefined;
}

/** Rejects unless a connection to `address` arrives, and says where it was meant to go. */
async function tryOut(server: Server, address: string): Promise<void> {
  const trial = connect(TRIAL_PORT, address);
  const [[near]] = await Promise.all([once(server, 'connection') as Promise<[Socket]>, once(trial, 'connect')]);
  const isRight = near.remoteAddress === address && portIn(near.localAddress ?? '') === TRIAL_PORT;
  for (const socket of [near, trial]) socket.destroy();
  if (!isRight) throw new Error('a connection arrived without its destination');
}

/** Returns the address of the DNS server. Undefined if this guest's connections are not caught. */
async function listen(channel: GuestChannel): Promise<string | undefined> {
  const { slot = 0, server } = (await takeSlot()) ?? {};
  if (!server) return undefined;
  const [names, resolver] = [new Names(slot), nameAddress(slot, 0)];
  try {
    await Promise.all([tryOut(server, resolver), serveNames(FIRST_PORT + slot, names)]);
  } catch (error) {
    passOver('catching connections')(error);
    server.close();
    return undefined;
  }
  server.on('connection', (near: Socket) => {
    const { remoteAddress = '', localAddress = '' } = near;
    // Such as a scan of the guest's own ports, or DNS by TCP.
    if (!localAddress.startsWith('240.') || remoteAddress === resolver) return void near.destroy();
    const target = `${names.nameAt(remoteAddress) ?? remoteAddress}:${portIn(localAddress)}`;
    void carry(near, channel.post(CHANNEL_PATHS.caught, target));
  });
  return resolver;
}

/** Returns whether programs now get out with no proxy settings. */
export async function catchConnections(channel: GuestChannel, resolverFile: string): Promise<boolean> {
  const resolver = await listen(channel);
  // Some clients fail without the file even when they have a proxy.
  writeFileSync(resolverFile, `nameserver ${resolver ?? '127.0.0.1'}\n`);
  return resolver !== undefined;
}
