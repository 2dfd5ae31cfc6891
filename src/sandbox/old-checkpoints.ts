import { asFailure, type Failure } from '../base/failure.ts';
import { MIB } from '../base/files.ts';
import { withLock } from '../model/lock.ts';
import { lockOf, storeFolders } from '../repo/checkpoints/records.ts';
import { CAPS, sizeOf, startsIn, trim } from '../repo/checkpoints/trim.ts';
import { isLiveIn } from './checkpoint.ts';

const MOST_IN_ALL = 5 * 1024 * MIB;

/** Holds each store to its caps, and all of them to one. The folders that have been idle longest lose theirs first. */
export async function trimCheckpoints(stateDir: string, mostBytes = MOST_IN_ALL): Promise<Failure[]> {
  const troubles: Failure[] = [];
  const stores = storeFolders(stateDir).map((folder) => ({ folder, lastUsed: Math.max(0, ...startsIn(folder)) }));
  let total = 0;
  for (const { folder } of stores.sort((a, b) => b.lastUsed - a.lastUsed)) {
    const caps = total + Math.min(sizeOf(folder), CAPS.bytes) > mostBytes ? { ...CAPS, turns: 0 } : CAPS;
    const work = () => trim(folder, isLiveIn(stateDir), caps);
    await withLock(stateDir, lockOf(folder), work).catch((error) => troubles.push(asFailure(error)));
    total += sizeOf(folder);
  }
  return troubles;
}
