import { chmodSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { errorCode } from './failure.ts';

export function makePrivateDir(path: string): void {
  mkdirSync(path, { recursive: true, mode: 0o700 });
}

/** Readers see the old text or the new one, never a part, whenever the writer dies. */
export function writeAtomic(path: string, text: string, mode = 0o600): void {
  const staged = `${path}.${process.pid}.tmp`;
  try {
    writeFileSync(staged, text, { mode });
    renameSync(staged, path);
  } catch (error) {
    rmSync(staged, { force: true });
    throw error;
  }
}

function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (errorCode(error) === 'ENOENT' || errorCode(error) === 'ENOTDIR') return undefined;
    throw error;
  }
}

/** Decodes text as editors save it: UTF-8 or UTF-16, with or without a byte order mark. */
export function decodeText(bytes: Buffer): string {
  const mark = bytes.length >= 2 && bytes.length % 2 === 0 ? bytes.readUInt16BE(0) : 0;
  if (mark === 0xfffe) return bytes.toString('utf16le', 2);
  if (mark === 0xfeff) return Buffer.from(bytes).swap16().toString('utf16le', 2);
  return bytes.toString('utf8').replace(/^\uFEFF/, '');
}

export function readText(path: string): string | undefined {
  return unlessMissing(() => decodeText(readFileSync(path)));
}

export function listDir(path: string): string[] {
  return unlessMissing(() => readdirSync(path)) ?? [];
}

/** Removes what a killed writer left beside `path`. Nobody else may be writing it. */
export function discardStaged(path: string): void {
  const staged = listDir(dirname(path)).filter((name) => name.startsWith(`${basename(path)}.`));
  for (const name of staged) rmSync(join(dirname(path), name), { recursive: true, force: true });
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
