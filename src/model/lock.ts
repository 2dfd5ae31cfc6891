import { mkdirSync, renameSync, rmdirSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Exit, errorCode, Failure } from '../base/failure.ts';
import { listDir, makePrivateDir } from '../base/files.ts';
import { randomHex } from '../base/ids.ts';
import { identify, isAlive } from '../base/processes.ts';
import { formatDuration } from '../base/time.ts';

/*
 * A lock is a folder that holds one file, named for its holder. Renaming a folder onto it succeeds only while it is
 * absent or empty. A dead holder is evicted by its own file's name, so two waiters cannot evict a live successor.
 * Lock libraries wait out a stale time instead, which would hold up the teardown after a SIGKILL.
 */

const PATIENCE_MS = 300_000;
const TEARDOWN_PATIENCE_MS = 20_000;

function tryLock(lock: string, holder: string): boolean {
  const staged = join(dirname(lock), `.${holder}`);
  try {
    mkdirSync(staged, { mode: 0o700 });
    writeFileSync(join(staged, holder), '');
    renameSync(staged, lock);
    return true;
  } catch (error) {
    rmSync(staged, { recursive: true, force: true });
    if (errorCode(error) === 'ENOTEMPTY' || errorCode(error) === 'EEXIST') return false;
    throw error;
  }
}

function isHolderAlive(holder: string): boolean {
  const [pid, started] = holder.split('_');
  return isAlive({ pid: Number(pid), started: started ?? '' });
}

function removeIfEmpty(lock: string): void {
  try {
    rmdirSync(lock);
  } catch {
    // The next holder is already in.
  }
}

function evictDead(lock: string): void {
  for (const holder of listDir(lock)) if (!isHolderAlive(holder)) rmSync(join(lock, holder), { force: true });
}

/** Returns the way to let go, or undefined if one other holder has had the lock all this time. */
async function acquire(lock: string, patienceMs: number): Promise<(() => void) | undefined> {
  const holder = `${process.pid}_${identify(process.pid).started}_${randomHex(8)}`;
  let waitingFor = { holder: '', since: Date.now() };
  makePrivateDir(dirname(lock));
  for (let pause = 2; !tryLock(lock, holder); pause = Math.min(pause * 2, 50)) {
    const [current = ''] = listDir(lock);
    if (current !== waitingFor.holder) waitingFor = { holder: current, since: Date.now() };
    if (Date.now() - waitingFor.since > patienceMs) return undefined;
    evictDead(lock);
    await sleep(pause);
  }
  return () => {
    rmSync(join(lock, holder), { force: true });
    removeIfEmpty(lock);
  };
}

/** Waits until no other process holds the lock `name`, and returns the way to let go. It is not re-entrant. */
export async function takeLock(stateDir: string, name: string): Promise<() => void> {
  const lock = join(stateDir, 'locks', name);
  const release = await acquire(lock, PATIENCE_MS);
  if (release) return release;
  const what = `process ${listDir(lock)[0]?.split('_')[0]} has held ${lock} for over ${formatDuration(PATIENCE_MS)}.`;
  throw new Failure(Exit.sandbox, what, 'Wait for it, or end it.');
}

export async function withLock<T>(stateDir: string, name: string, work: () => T | Promise<T>): Promise<T> {
  const release = await takeLock(stateDir, name);
  try {
    return await work();
  } finally {
    release();
  }
}

/** For a teardown, which may run twice but must run: it goes ahead on a full disk, and past a holder that is stuck. */
export async function withLockIfPossible<T>(
  stateDir: string,
  name: string,
  work: (isAlone: boolean) => Promise<T>,
): Promise<T> {
  const release = await acquire(join(stateDir, 'locks', name), TEARDOWN_PATIENCE_MS).catch(() => undefined);
  try {
    return await work(release !== undefined || !isLocked(stateDir, name));
  } finally {
    release?.();
  }
}

export function isLocked(stateDir: string, name: string): boolean {
  return listDir(join(stateDir, 'locks', name)).some(isHolderAlive);
}

/** Lets go of every lock that this process holds, as it exits in the middle of its work. */
export function abandonLocks(stateDir: string): void {
  const folder = join(stateDir, 'locks');
  for (const lock of listDir(folder).map((name) => join(folder, name))) {
    for (const holder of listDir(lock).filter((each) => each.startsWith(`${process.pid}_`))) {
      rmSync(join(lock, holder), { force: true });
      removeIfEmpty(lock);
    }
  }
}

/** Removes what killed processes left among the locks. */
export function sweepLocks(stateDir: string): void {
  const folder = join(stateDir, 'locks');
  for (const path of listDir(folder).map((name) => join(folder, name))) {
    if (!basename(path).startsWith('.')) {
      evictDead(path);
      removeIfEmpty(path);
    } else if (!isHolderAlive(basename(path).slice(1))) {
      rmSync(path, { recursive: true, force: true });
    }
  }
}
