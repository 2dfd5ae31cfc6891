import { freemem } from 'node:os';
import { MIB } from '../base/files.ts';
import { type Lease, listLeases } from '../lease/lease.ts';
import { teardown } from './teardown.ts';

/* How many spares a host can afford. */

export const MOST_SPARES = 4;
/** A spare is made only while this much is free, and goes once half of it is not. */
export const FREE_FOR_A_SPARE = 2048 * MIB;

/** With a limit on our cgroup, what is left of that. Only Linux counts the caches that it could drop as free. */
function freeMemory(): number {
  if (process.platform !== 'linux') return Number.POSITIVE_INFINITY;
  return Math.min(freemem(), (process.constrainedMemory() && process.availableMemory?.()) || freemem());
}

export function isShortOfMemory(): boolean {
  return freeMemory() < FREE_FOR_A_SPARE / 2;
}

/** Removes the slot's last spare, and the oldest if there are too many. Returns why there is still no room. */
export async function makeRoom(stateDir: string, slot: string): Promise<string | undefined> {
  const spares = () => listLeases(stateDir).leases.filter((lease) => lease.kind === 'spare');
  const newestFirst = spares().sort((a, b) => b.createdAt.localeCompare(a.createdAt));
  const staying = newestFirst.filter((lease) => lease.spare?.slot !== slot).slice(0, MOST_SPARES - 1);
  const evict = (lease: Lease) => teardown(stateDir, lease.name, lease.owner);
  await Promise.all(newestFirst.filter((lease) => !staying.includes(lease)).map(evict));
  if (spares().length >= MOST_SPARES) return `there are ${MOST_SPARES} already`;
  return freeMemory() < FREE_FOR_A_SPARE ? `less than ${FREE_FOR_A_SPARE / MIB} MiB of memory are free` : undefined;
}
