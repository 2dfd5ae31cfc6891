import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { MIB } from '../../base/files.ts';

/*
 * A call is copied several times on its way through, and V8 lets hundreds of megabytes of spent copies pile up. They
 * outlive the minor collections that base/spent-chunks.ts asks for.
 */

const MOST_GROWTH = 32 * MIB;

let leastUsed = 0;
let collect: NodeJS.GCFunction | undefined;

function loadCollector(): NodeJS.GCFunction {
  setFlagsFromString('--expose-gc');
  const collector = runInNewContext('gc');
  setFlagsFromString('--no-expose-gc');
  return collector;
}

function bytesUsed(): number {
  const { used_heap_size: heap, external_memory: buffers } = getHeapStatistics();
  return heap + buffers;
}

/** Collects only if memory has grown much, so that an ordinary call does not wait for it. */
export function freeSpentCopies(): void {
  const used = bytesUsed();
  leastUsed = Math.min(leastUsed, used);
  if (used - leastUsed < MOST_GROWTH) return;
  collect ??= loadCollector();
  collect();
  leastUsed = bytesUsed();
}
