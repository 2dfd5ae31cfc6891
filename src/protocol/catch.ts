/*
 * The addresses by which a guest gets out with no proxy settings. The kernel turns each TCP connection that is not for
 * the guest's own loopback to a guest launcher's port, and keeps its destination readable in the two addresses:
 *
 *   the program dials   198.18.0.32:5432   the address that the launcher's DNS gave out for a name, or any other
 *   the launcher sees   from 198.18.0.32, to 240.0.21.56 (21 * 256 + 56 = 5432) at FIRST_PORT + slot
 *
 * So it holds no usual port, and the guest's own servers keep theirs. The jobs of a box share a network and each has its
 * own gate. Each therefore takes a slot, which is the lowest five bits of all the addresses that it gives out. A bare
 * address goes to slot 0, the main job's.
 */

/** Reserved for benchmarks, so no real server is there. */
export const NAME_RANGE = '198.18.0.0/15';
export const SLOTS = 32;
/** For each slot. Its first address is its DNS server's, and its last is left out for OWN_ADDRESS. */
export const MOST_NAMES = 4094;
/** The guest's own. glibc looks up no name for a program that asks for a kind of address which it does not have. */
export const OWN_ADDRESS = '198.19.255.254';
/** Above the ports that Linux picks by itself. */
export const FIRST_PORT = 0xfe00;

/** What the guest's /etc/resolv.conf leads to. Each job has its own, and its launcher writes it. */
export const RESOLVER_FILE = '/run/resolver/resolv.conf';

export function nameAddress(slot: number, index: number): string {
  const offset = index * SLOTS + slot;
  return [198, 18 + (offset >> 16), (offset >> 8) & 255, offset & 255].join('.');
}

export function portIn(localAddress: string): number {
  const [, , high = 0, low = 0] = localAddress.split('.').map(Number);
  return high * 256 + low;
}
