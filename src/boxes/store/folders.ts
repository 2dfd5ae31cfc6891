import { join } from 'node:path';
import { asFailure, type Failure } from '../../base/failure.ts';
import { listDir } from '../../base/files.ts';
import { isAlive, type ProcessId } from '../../base/processes.ts';
import { isId } from './ids.ts';

/** Boxes that have ended lie apart from the live ones, so that their number costs nothing. */
export function storeFolder(stateDir: string, part: 'live' | 'ended' | 'runs' | 'plans'): string {
  return join(stateDir, 'boxes', part);
}

/** The ids of a folder's records, newest first. */
export function idsIn(folder: string, kind: Parameters<typeof isId>[0]): string[] {
  const names = listDir(folder).map((name) => name.replace(/\.json$/, ''));
  return names
    .filter((name) => isId(kind, name))
    .sort()
    .reverse();
}

export interface Listing<T> {
  found: T[];
  damaged: Failure[];
}

/** One damaged record does not hide the rest. */
export function readEach<T>(ids: string[], read: (id: string) => T | undefined): Listing<T> {
  const listing: Listing<T> = { found: [], damaged: [] };
  for (const id of ids) {
    try {
      const record = read(id);
      if (record) listing.found.push(record);
    } catch (error) {
      listing.damaged.push(asFailure(error));
    }
  }
  return listing;
}

/** Reads a record as it really stands: `orphan` says what an unfinished one means once its owner has died. */
export function readOwned<T extends { owner: ProcessId; endedAt?: string }>(
  read: () => T | undefined,
  orphan: (record: T) => T,
): T | undefined {
  for (let record = read(); ; ) {
    if (!record || record.endedAt || isAlive(record.owner)) return record;
    // The owner may have finished it, or handed it on, just before exiting.
    const again = read();
    if (again && !again.endedAt && again.owner.pid === record.owner.pid) return orphan(again);
    record = again;
  }
}
