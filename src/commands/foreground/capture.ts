import type { Readable } from 'node:stream';

const CAPTURED_BYTES = 1024 * 1024;

/** Keeps the end of a command's output. */
export function capture() {
  const chunks: Buffer[] = [];
  let [held, total] = [0, 0];
  const take = (chunk: Buffer) => {
    chunks.push(chunk);
    held += chunk.length;
    total += chunk.length;
    while (held - (chunks[0]?.length ?? 0) >= CAPTURED_BYTES) held -= chunks.shift()?.length ?? 0;
  };
  return {
    sink: (stream: Readable) => void stream.on('data', take),
    text: () => Buffer.concat(chunks).subarray(-CAPTURED_BYTES).toString(),
    isCut: () => total > CAPTURED_BYTES,
  };
}
