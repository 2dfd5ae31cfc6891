import { closeSync, openSync, readSync, rmSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { errorCode } from '../../base/failure.ts';
import { listDir } from '../../base/files.ts';
import { tryLstat } from '../../base/paths.ts';

/*
 * A run's output is a row of files, each named for the offset of its first byte. Dropping the oldest moves nothing, so
 * an offset stays valid for good and a reader needs no lock.
 */

export const KEPT_MIB = 32;
const PART_BYTES = 4 * 1024 * 1024;
const KEPT_BYTES = KEPT_MIB * 1024 * 1024;
const READ_BYTES = 256 * 1024;

function partFile(folder: string, start: number): string {
  return join(folder, `output.${start}`);
}

function partStarts(folder: string): number[] {
  const starts = listDir(folder).flatMap((name) => /^output\.(\d+)$/.exec(name)?.[1] ?? []);
  return starts.map(Number).sort((a, b) => a - b);
}

export class OutputWriter {
  readonly #folder: string;
  #fd: number | undefined;
  #offset = 0;

  constructor(folder: string) {
    this.#folder = folder;
  }

  append(chunk: Buffer): void {
    for (let done = 0; done < chunk.length; ) {
      const used = this.#offset % PART_BYTES;
      const fd = this.#fd === undefined || used === 0 ? this.#nextPart() : this.#fd;
      const count = writeSync(fd, chunk, done, Math.min(chunk.length - done, PART_BYTES - used));
      done += count;
      this.#offset += count;
    }
  }

  #nextPart(): number {
    const full = this.#fd;
    this.#fd = openSync(partFile(this.#folder, this.#offset), 'a', 0o600);
    if (full !== undefined) closeSync(full);
    if (this.#offset > KEPT_BYTES)
      rmSync(partFile(this.#folder, this.#offset - KEPT_BYTES - PART_BYTES), { force: true });
    return this.#fd;
  }
}

/** The offsets of the first byte that is kept, and of the next one to be written. */
export function outputRange(folder: string): { base: number; end: number } {
  const starts = partStarts(folder);
  const last = starts.at(-1) ?? 0;
  return { base: starts[0] ?? 0, end: last + (tryLstat(partFile(folder, last))?.size ?? 0) };
}

/** Some bytes from `offset` on, or none at the end. `start` is later than `offset` if that part has been dropped. */
export function readOutput(folder: string, offset: number): { start: number; bytes: Buffer } {
  const starts = partStarts(folder);
  const part = starts.findLast((start) => start <= offset) ?? starts[0];
  if (part === undefined) return { start: offset, bytes: Buffer.alloc(0) };
  const start = Math.max(offset, part);
  let fd: number;
  try {
    fd = openSync(partFile(folder, part), 'r');
  } catch (error) {
    if (errorCode(error) === 'ENOENT' && !tryLstat(partFile(folder, part))) return readOutput(folder, offset);
    throw error;
  }
  const buffer = Buffer.allocUnsafe(READ_BYTES);
  const count = readSync(fd, buffer, 0, READ_BYTES, start - part);
  closeSync(fd);
  return { start, bytes: buffer.subarray(0, count) };
}

/** The end of the output, as text. */
export function outputTail(folder: string, most: number): { text: string; isCut: boolean } {
  const { base, end } = outputRange(folder);
  const from = Math.max(base, end - most);
  const chunks: Buffer[] = [];
  for (let offset = from; offset < end; ) {
    const { start, bytes } = readOutput(folder, offset);
    if (bytes.length === 0) break;
    chunks.push(bytes);
    offset = start + bytes.length;
  }
  return { text: Buffer.concat(chunks).toString(), isCut: from > 0 };
}
