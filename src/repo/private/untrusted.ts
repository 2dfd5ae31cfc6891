import {
  type BigIntStats,
  closeSync,
  constants,
  createReadStream,
  type Dirent,
  fstatSync,
  lutimesSync,
  mkdirSync,
  openSync,
  type ReadStream,
  readdirSync,
  readFileSync,
  renameSync,
  rmdirSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { errorCode } from '../../base/failure.ts';
import { MIB } from '../../base/files.ts';
import { randomHex } from '../../base/ids.ts';
import { ownFolder, tryLstat } from '../../base/paths.ts';

/*
 * Files in folders that a live guest can change. No link is followed, even one that is swapped in meanwhile. Node has no
 * openat, so the working directory holds each folder while one name in it is used. Every path must be real.
 */

const LARGEST_FILE = 256 * MIB;
const DEEPEST = 32;

function unless<T>(codes: string[], work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    if (codes.includes(errorCode(error) ?? '')) return undefined;
    throw error;
  }
}

const ABSENT = ['ENOENT', 'ENOTDIR', 'ELOOP', 'ENXIO', 'ENAMETOOLONG'];

/** Undefined if no such folder is there. `work` must not wait. */
export function inFolder<T>(folder: string, work: () => T): T | undefined {
  const before = ownFolder();
  try {
    return unless(ABSENT, () => {
      process.chdir(folder);
      return process.cwd() === folder ? work() : undefined;
    });
  } finally {
    unless(['ENOENT', 'EACCES'], () => process.chdir(before));
  }
}

export function entriesOf(folder: string): Dirent[] {
  return inFolder(folder, () => readdirSync('.', { withFileTypes: true })) ?? [];
}

/** Everything below a folder, with each folder before what it holds. */
export function entriesBelow(folder: string, depth = 0): { path: string; entry: Dirent }[] {
  return entriesOf(folder).flatMap((entry) => {
    const path = join(folder, entry.name);
    return [{ path, entry }, ...(entry.isDirectory() && depth < DEEPEST ? entriesBelow(path, depth + 1) : [])];
  });
}

function openFile(path: string): { fd: number; stats: BigIntStats } | undefined {
  const flags = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
  const fd = inFolder(dirname(path), () => openSync(basename(path), flags));
  if (fd === undefined) return undefined;
  const stats = fstatSync(fd, { bigint: true });
  if (stats.isFile()) return { fd, stats };
  closeSync(fd);
  return undefined;
}

/** Undefined for anything but a plain file. */
export function readFile(path: string): { bytes: Buffer; stats: BigIntStats } | undefined {
  const file = openFile(path);
  if (!file) return undefined;
  try {
    if (file.stats.size > LARGEST_FILE) throw new Error(`${path} is too large`);
    return { bytes: readFileSync(file.fd), stats: file.stats };
  } finally {
    closeSync(file.fd);
  }
}

export function readString(path: string, encoding: 'utf8' | 'latin1' = 'utf8'): string | undefined {
  return readFile(path)?.bytes.toString(encoding);
}

export function streamFile(path: string): ReadStream | undefined {
  const file = openFile(path);
  return file && createReadStream('', { fd: file.fd });
}

export function makeFolder(folder: string): void {
  if (inFolder(folder, () => true)) return;
  makeFolder(dirname(folder));
  inFolder(dirname(folder), () => unless(['EEXIST'], () => mkdirSync(basename(folder))));
  if (!inFolder(folder, () => true)) throw new Error(`a link or a file is in the place of ${folder}`);
}

export type Content = string | Buffer | { bytes: Buffer; mode?: number; mtime?: Date } | { target: string };

function create(name: string, content: Content): void {
  const file = typeof content === 'string' || Buffer.isBuffer(content) ? { bytes: Buffer.from(content) } : content;
  if ('target' in file) {
    symlinkSync(file.target, name);
    return;
  }
  writeFileSync(name, file.bytes, { flag: 'wx', mode: file.mode });
  if (file.mtime) lutimesSync(name, file.mtime, file.mtime);
}

/** Replaces a file in one step. `when` gets that step once the content is written, and may leave it undone. */
export function writeFile(path: string, content: Content, when = (rename: () => void) => rename()): void {
  makeFolder(dirname(path));
  // Git passes over a name that ends so.
  const staged = `agor-sandbox-${randomHex(8)}.lock`;
  inFolder(dirname(path), () => {
    try {
      create(staged, content);
      when(() => renameSync(staged, basename(path)));
    } finally {
      rmSync(staged, { force: true });
    }
  });
}

/** Leaves a file that is right alone, since a VM may take a while to see a new one. */
export function ensureFile(path: string, text: string): void {
  if (readString(path) !== text) writeFile(path, text);
}

export function removeFile(path: string): void {
  inFolder(dirname(path), () => unless(['ERR_FS_EISDIR'], () => rmSync(basename(path), { force: true })));
}

export function removeIfEmpty(folder: string): void {
  inFolder(dirname(folder), () => unless(['ENOTEMPTY', 'EEXIST'], () => rmdirSync(basename(folder))));
}

export function removeFolder(folder: string): void {
  for (const { path, entry } of entriesBelow(folder).reverse())
    (entry.isDirectory() ? removeIfEmpty : removeFile)(path);
  removeIfEmpty(folder);
  removeFile(folder);
}

/** Asked before anything is written beside a file, since that would make another pass due. */
export function isLocked(path: string): boolean {
  return tryLstat(`${path}.lock`) !== undefined;
}

/** Takes git's own lock on a file, and returns the way to let go. Undefined if git holds it. */
export function lockFile(path: string): (() => void) | undefined {
  const lock = `${path}.lock`;
  const take = () => unless(['EEXIST'], () => closeSync(openSync(basename(lock), 'wx')) ?? 'taken') ?? 'held';
  const outcome = inFolder(dirname(path), take);
  if (outcome === 'held') return undefined;
  return () => outcome && removeFile(lock);
}

/** Replaces a file under git's lock, if it is still as it was read. The lock is held only for the rename. */
export function replaceFile(path: string, content: Content, isAsRead: () => boolean): boolean {
  if (isLocked(path)) return false;
  let isDone = false;
  writeFile(path, content, (rename) => {
    const release = lockFile(path);
    try {
      isDone = release !== undefined && isAsRead();
      if (isDone) rename();
    } finally {
      release?.();
    }
  });
  return isDone;
}
