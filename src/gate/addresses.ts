import { lookup } from 'node:dns/promises';
import { BlockList, isIPv6 } from 'node:net';
import { networkInterfaces } from 'node:os';
import { bareHost, isThisHost } from '../base/hosts.ts';

const NEAR_RANGES = ['0.0.0.0/8', '127.0.0.0/8', '169.254.0.0/16', '::/127', 'fe80::/10'];

function familyOf(address: string): 'ipv4' | 'ipv6' {
  return isIPv6(address) ? 'ipv6' : 'ipv4';
}

/** Loopback, link-local or one of the host's own. An allowed name must not be a way to those. */
export function isNear(address: string): boolean {
  const near = new BlockList();
  for (const [network = '', bits] of NEAR_RANGES.map((range) => range.split('/'))) {
    near.addSubnet(network, Number(bits), familyOf(network));
  }
  for (const own of Object.values(networkInterfaces()).flat()) {
    if (own) near.addAddress(own.address, familyOf(own.address));
  }
  return near.check(address, familyOf(address));
}

export async function addressesOf(host: string): Promise<string[]> {
  // Agor binds "localhost", which may be either address.
  if (isThisHost(host)) return host === '[::1]' ? ['::1', '127.0.0.1'] : ['127.0.0.1', '::1'];
  return (await lookup(bareHost(host), { all: true })).map(({ address }) => address);
}
