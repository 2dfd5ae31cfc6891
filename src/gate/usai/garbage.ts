import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { MIB } from '../../base/files.ts';

/*
 * A request is copied several times on its way through, and V8 lets hundreds of megabytes of spent copies pile up. They
 * outlive the minor collections that base/spent-chunks.ts asks for.
 */

const BYTES_BETWEEN = 8 * MIB;

let spent = 0;
let collect: NodeJS.GCFunction | undefined;

function loadCollector(): NodeJS.GCFunction {
  setFlagsFromString('--expose-gc');
  const collector = runInNewContext('gc');
  setFlagsFromString('--no-expose-gc');
  return collector;
}

/** Notes that the copies of so many bytes are no longer needed. */
export function discard(bytes: number): void {
  spent += bytes;
  if (spent < BYTES_BETWEEN) return;
  spent = 0;
  collect ??= loadCollector();
  collect();
}
