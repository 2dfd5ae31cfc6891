import { once } from 'node:events';
import { connect, isIPv4, type Socket } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { passOver } from '../protocol/debug.ts';
import { GATHERED, readingOn } from './streams.ts';

/** How long an address has to itself before the next is tried beside it. */
const HEAD_START_MS = 250;
const MOST_ADDRESSES = 8;

/** A program's own probes end in its guest. Without ours, a NAT would forget a connection that waits in silence. */
export const PROBE_MS = 60_000;
const OPTIONS = { keepAlive: true, keepAliveInitialDelay: PROBE_MS, allowHalfOpen: true, noDelay: true, ...GATHERED };

export function familyOf(address: string): 'ipv4' | 'ipv6' {
  return isIPv4(address) ? 'ipv4' : 'ipv6';
}

/** IPv4 and IPv6 take turns, since a network often loses all of one. */
function inTurns(addresses: string[]): string[] {
  const counts = { ipv4: 0, ipv6: 0 };
  return addresses
    .map((address) => ({ address, turn: counts[familyOf(address)]++ }))
    .sort((one, other) => one.turn - other.turn)
    .map(({ address }) => address);
}

/**
 * The first of these addresses to answer, or the error of the first. Node's own `autoSelectFamily` gives an address up
 * when it tries the next, and so loses a server that is far away, or any server while this process is busy.
 */
export async function connectTo(addresses: string[], port: number, timeoutMs = 30_000): Promise<Socket> {
  const [sockets, attempts] = [[] as Socket[], [] as Promise<Socket>[]];
  for (const host of inTurns(addresses).slice(0, MOST_ADDRESSES)) {
    const socket = connect({ host, port, ...OPTIONS }).on('error', passOver('dialling'));
    sockets.push(socket.setTimeout(timeoutMs, () => socket.destroy(new Error('timed out'))));
    attempts.push(once(socket, 'connect').then(() => socket));
    const headStart = setTimeout(HEAD_START_MS, undefined, { ref: false });
    if (await Promise.race([Promise.any(attempts), headStart]).catch(passOver('dialling'))) break;
  }
  const first = await Promise.any(attempts).catch(({ errors }: AggregateError) => Promise.reject(errors[0]));
  for (const socket of sockets) if (socket !== first) socket.destroy();
  return readingOn(first).setTimeout(0);
}
