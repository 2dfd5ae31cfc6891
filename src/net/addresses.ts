import type { LookupAddress } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { BlockList, isIP, isIPv6, type Socket } from 'node:net';
import { networkInterfaces } from 'node:os';
import { connectTo, familyOf } from './connect.ts';
import { bareHost, isThisHost, urlHostPort } from './hosts.ts';
import { secure } from './tls.ts';

const NEAR_RANGES = ['0.0.0.0/8', '127.0.0.0/8', '169.254.0.0/16', '::/127', 'fe80::/10'];

const PRIVATE_RANGES = ['10.0.0.0/8', '100.64.0.0/10', '172.16.0.0/12', '192.168.0.0/16', 'fc00::/7'];

/** Each range is ADDRESS or ADDRESS/BITS. What is neither holds no address. */
export function isWithin(ranges: string[], address: string): boolean {
  const list = new BlockList();
  for (const range of ranges) {
    const [, network = '', digits] = /^\[?([^\]/]+)\]?(?:\/(\d+))?$/.exec(range) ?? [];
    const most = isIPv6(network) ? 128 : 32;
    const bits = Number(digits ?? most);
    if (isIP(network) && bits <= most) list.addSubnet(network, bits, familyOf(network));
  }
  return list.check(address, familyOf(address));
}

/** Loopback, link-local or one of the host's own. An allowed name must not be a way to those. */
export function isNear(address: string): boolean {
  const own = Object.values(networkInterfaces()).flatMap((entries = []) => entries.map((entry) => entry.address));
  return isWithin([...NEAR_RANGES, ...own], address);
}

export function isPrivate(address: string): boolean {
  return isWithin(PRIVATE_RANGES, address);
}

/** Node looks up only two names at a time, so many connections to one that DNS is slow with would hold up all others. */
const underWay = new Map<string, Promise<LookupAddress[]>>();

export async function addressesOf(host: string): Promise<string[]> {
  // Agor binds "localhost", which may be either address.
  if (isThisHost(host)) return host === '[::1]' ? ['::1', '127.0.0.1'] : ['127.0.0.1', '::1'];
  const found = underWay.get(host) ?? lookup(bareHost(host), { all: true }).finally(() => underWay.delete(host));
  underWay.set(host, found);
  return (await found).map(({ address }) => address);
}

/** Through no proxy, and with TLS if the URL has it. For a server that the operator named, never one that a guest did. */
export async function connectDirectly(url: string): Promise<Socket> {
  const { host, port } = urlHostPort(url);
  const socket = await connectTo(await addressesOf(host), port);
  return /^https:/i.test(url) ? secure(socket, host) : socket;
}
