import { spawnSync } from 'node:child_process';
import { appendFileSync, chmodSync, mkdirSync, renameSync, symlinkSync, unlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { errorCode } from '../../base/failure.ts';
import { makePrivateDir } from '../../base/files.ts';
import { randomHex } from '../../base/ids.ts';
import { tryLstat } from '../../base/paths.ts';
import { raw, resolveBytes, toBytes, toText } from './bytes.ts';
import type { Content } from './scan.ts';

/** Makes `folder` a real, writable folder. It refuses to go through a link, which could lead anywhere on the host. */
function claimFolder(folder: string): void {
  // A folder above it may lack search permission.
  if (!tryLstat(raw(folder)) && dirname(folder) !== folder) claimFolder(dirname(folder));
  const stats = tryLstat(raw(folder));
  if (!stats) {
    mkdirSync(raw(folder));
  } else if (!stats.isDirectory() || resolveBytes(folder) !== folder) {
    throw new Error('a link or a file is in the way');
  } else if ((stats.mode & 0o700) !== 0o700) {
    chmodSync(raw(folder), stats.mode | 0o700);
  }
}

function create(path: string, content: Content): void {
  if (content.type === 'link') {
    symlinkSync(raw(content.target), raw(path));
  } else if (content.type === 'file') {
    writeFileSync(raw(path), content.bytes, { encoding: 'latin1', flag: 'wx', mode: content.mode });
    chmodSync(raw(path), content.mode);
  }
}

/** Keeps what the guard takes out of a repository, so that nothing a task made is lost. */
export class Quarantine {
  readonly folder: string;
  #count = 0;

  constructor(stateDir: string) {
    this.folder = join(stateDir, 'quarantine', `${new Date().toISOString().replaceAll(':', '')}-${randomHex(6)}`);
  }

  get isUsed(): boolean {
    return tryLstat(this.folder) !== undefined;
  }

  /** A new name in the quarantine, for what was at `path`. */
  placeFor(path: string): string {
    makePrivateDir(this.folder);
    const name = `${++this.#count}-${basename(path)
      .replace(/[^\w.-]/g, '_')
      .slice(0, 80)}`;
    appendFileSync(join(this.folder, 'index.txt'), `${name}\t${JSON.stringify(toText(path))}\n`);
    return join(this.folder, name);
  }

  #move(path: string): string {
    const place = this.placeFor(path);
    if (tryLstat(raw(path))?.isDirectory()) claimFolder(path);
    try {
      renameSync(raw(path), place);
    } catch (error) {
      if (errorCode(error) !== 'EXDEV') throw error;
      // mv gets its working directory as a path of bytes only through a link, since argv must be UTF-8.
      const [aside, handle] = [`.quarantined-${randomHex(8)}`, `${place}.from`];
      renameSync(raw(path), raw(`${dirname(path)}/${aside}`));
      symlinkSync(raw(dirname(path)), handle);
      const { status } = spawnSync('mv', ['--', join(handle, aside), place], { stdio: 'ignore' });
      unlinkSync(handle);
      if (status !== 0) throw new Error(`it could not be moved to ${this.folder}`);
    }
    return place;
  }

  #copy(path: string, content: Content): string | undefined {
    try {
      const place = this.placeFor(path);
      create(toBytes(place), content);
      return place;
    } catch {
      // A task that fills the disk must not keep its hook by that.
      return undefined;
    }
  }

  /** Puts `wanted` in the place of `found`, and returns where that is saved. */
  replace(path: string, found: Content | undefined, wanted: Content | undefined): string | undefined {
    claimFolder(dirname(path));
    const saved = found && (found.type === 'other' ? this.#move(path) : this.#copy(path, found));
    if (wanted && wanted.type !== 'other') this.#swapIn(path, wanted, found !== undefined && found.type !== 'other');
    else if (found && found.type !== 'other') unlinkSync(raw(path));
    return saved;
  }

  /** In one step, since git may be reading the file. */
  #swapIn(path: string, wanted: Content, found: boolean): void {
    const staged = `${path}.${randomHex(8)}`;
    try {
      create(staged, wanted);
    } catch (error) {
      if (errorCode(error) !== 'ENOSPC' || !found) throw error;
      // Removing the task's version makes room, and leaves nothing of it to run if that is still not enough.
      unlinkSync(raw(path));
      if (tryLstat(raw(staged))) unlinkSync(raw(staged));
      create(staged, wanted);
    }
    renameSync(raw(staged), raw(path));
  }
}
