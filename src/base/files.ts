import {
  chmodSync,
  closeSync,
  fchmodSync,
  fchownSync,
  fsyncSync,
  mkdirSync,
  openSync,
  readdirSync,
  readSync,
  renameSync,
  rmSync,
  type Stats,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { Exit, errorCode, Failure } from './failure.ts';

export function makePrivateDir(path: string): void {
  mkdirSync(path, { recursive: true, mode: 0o700 });
}

function whileOpen<T>(path: string, flags: string, work: (fd: number) => T): T {
  const fd = openSync(path, flags, 0o600);
  try {
    return work(fd);
  } finally {
    closeSync(fd);
  }
}

/**
 * Readers see the old text or the new one, never a part, even after a power cut. The file is private, or else has the
 * owner and mode of `like`.
 */
export function writeAtomic(path: string, text: string | Buffer, like?: Stats): void {
  const staged = `${path}.${process.pid}.tmp`;
  try {
    whileOpen(staged, 'w', (fd) => {
      writeFileSync(fd, text);
      if (like && process.getuid?.() === 0) fchownSync(fd, like.uid, like.gid);
      if (like) fchmodSync(fd, like.mode & 0o777);
      fsyncSync(fd);
    });
    renameSync(staged, path);
  } catch (error) {
    rmSync(staged, { force: true });
    throw error;
  }
  whileOpen(dirname(path), 'r', fsyncSync);
}

function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (errorCode(error) === 'ENOENT' || errorCode(error) === 'ENOTDIR') return undefined;
    throw error;
  }
}

export const KIB = 1024;
export const MIB = 1024 * KIB;

function formatSize(bytes: number): string {
  return bytes >= MIB ? `${bytes / MIB} MiB` : `${bytes / KIB} KiB`;
}

/** Undefined if there is no such file. One that is larger than `mostBytes`, or has no end, is an error. */
export function readText(path: string, mostBytes = MIB): string | undefined {
  const read = (fd: number) => {
    const chunks: Buffer[] = [];
    for (let size = 0; size <= mostBytes; ) {
      const chunk = Buffer.allocUnsafe(64 * KIB);
      const count = readSync(fd, chunk);
      if (count === 0) return decodeText(Buffer.concat(chunks));
      chunks.push(chunk.subarray(0, count));
      size += count;
    }
    const code = `larger than the limit of ${formatSize(mostBytes)}`;
    throw Object.assign(new Error(`${path} is ${code}`), { code });
  };
  return unlessMissing(() => whileOpen(path, 'r', read));
}

/** Reads a file that a person wrote. `kind` is what messages call it, such as "the settings file". */
export function readOperatorFile(kind: string, path: string, mostBytes = 256 * KIB): string | undefined {
  try {
    return readText(path, mostBytes);
  } catch (error) {
    const cause = errorCode(error) ?? '';
    const fix = cause.includes('limit') ? 'Check its path, or shorten it.' : 'Check its path and permissions.';
    throw new Failure(Exit.usage, `${kind} ${path} cannot be read (${cause}).`, fix);
  }
}

export function listDir(path: string): string[] {
  return unlessMissing(() => readdirSync(path)) ?? [];
}

/** The unfinished writes of `path`. */
export function stagedFor(path: string): string[] {
  const names = listDir(dirname(path)).filter((name) => name.startsWith(`${basename(path)}.`));
  return names.map((name) => join(dirname(path), name));
}

/** Removes what a killed writer left beside `path`. Nobody else may be writing it. */
export function discardStaged(path: string): void {
  for (const staged of stagedFor(path)) rmSync(staged, { recursive: true, force: true });
}

function unlockTree(path: Buffer): void {
  chmodSync(path, 0o700);
  for (const entry of readdirSync(path, { withFileTypes: true, encoding: 'latin1' })) {
    if (entry.isDirectory()) unlockTree(Buffer.concat([path, Buffer.from(`/${entry.name}`, 'latin1')]));
  }
}

/** Removes a folder that a guest wrote to. Some tools, such as Go's, leave folders without write permission. */
export function removeTree(path: string | Buffer): void {
  try {
    rmSync(path, { recursive: true, force: true });
  } catch {
    unlockTree(Buffer.from(path));
    rmSync(path, { recursive: true, force: true });
  }
}

/** Decodes text as editors save it: UTF-8 or UTF-16, with or without a byte order mark. */
export function decodeText(bytes: Uint8Array): string {
  return legacyHookDecode(bytes);
}
