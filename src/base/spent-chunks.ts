/*
 * Node reads each chunk into a new buffer outside V8's heap, and V8 lets 32 MB of spent ones pile up before it looks at
 * them. No option of Node's lowers that, so a process that passes on bulk data asks for the collection itself.
 */

const BYTES_BETWEEN = 4 * 1024 * 1024;
/** What outlives two minor collections is freed only by a full one. */
const FULL_EVERY = 64;

let passed = 0;
let collections = 0;
let collector: Promise<NodeJS.GCFunction> | undefined;

/** The flag goes off again, because V8 takes compiled code only under the flags that it was saved with. */
async function loadCollector(): Promise<NodeJS.GCFunction> {
  const [{ setFlagsFromString }, { runInNewContext }] = await Promise.all([import('node:v8'), import('node:vm')]);
  setFlagsFromString('--expose-gc');
  const collect = runInNewContext('gc');
  setFlagsFromString('--no-expose-gc');
  return collect;
}

/** A listener for the chunks of a stream. */
export function freeSpentChunks({ length }: Buffer): void {
  passed += length;
  if (passed < BYTES_BETWEEN) return;
  passed = 0;
  collector ??= loadCollector();
  const isFull = ++collections % FULL_EVERY === 0;
  void collector.then((collect) => (isFull ? collect() : collect({ type: 'minor' })));
}
