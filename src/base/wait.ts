import { type FSWatcher, watch } from 'node:fs';
import { passOver } from '../protocol/debug.ts';
import { within } from './time.ts';

/** The death of a process changes no file, and not every file system reports changes. */
const POLL_MS = 200;

/** Asks `look` again whenever `folder` changes, until it gives a value. */
export async function waitFor<T>(folder: string, look: () => T | undefined | Promise<T | undefined>): Promise<T> {
  let wake = () => {};
  let watcher: FSWatcher | undefined;
  try {
    watcher = watch(folder, () => wake()).on('error', passOver('watching a folder'));
  } catch {
    // The host is out of watches, so polling has to do.
  }
  try {
    for (;;) {
      const changed = new Promise<void>((resolve) => {
        wake = resolve;
      });
      const value = await look();
      if (value !== undefined) return value;
      await within(POLL_MS, changed);
    }
  } finally {
    watcher?.close();
  }
}
