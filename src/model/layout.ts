import { join } from 'node:path';
import { listDir } from '../base/files.ts';
import { randomHex } from '../base/ids.ts';
import { distDir } from '../base/package.ts';
import { realPath } from '../base/paths.ts';

/**
 * Lower-case letters, digits and dashes suit both of acq's backends. The length is fixed, because "acq rm N" also
 * deletes the volumes of "N-x". A UUIDv7 varies at its end, so that is the part of `id` that is kept.
 */
export function sandboxName(prefix: string, id: string | undefined): string {
  const tail = (id ?? '').toLowerCase().replace(/[^a-z0-9]/g, '');
  return `${prefix}${(randomHex(12) + tail).slice(-12)}-${randomHex(10)}`;
}

export function runDirOf(stateDir: string, name: string): string {
  return join(realPath(stateDir), 'run', name);
}

/** The one part of a sandbox's folder that the guest can read: its launcher, its jobs, and copied files. */
export function guestDir(runDir: string): string {
  return join(runDir, 'guest');
}

export function guestLauncher(runDir: string): string {
  return join(guestDir(runDir), 'launcher.cjs');
}

export function jobFile(runDir: string, id: string): string {
  return join(guestDir(runDir), `${id}.json`);
}

export function contextFile(runDir: string): string {
  return join(guestDir(runDir), 'context.md');
}

/** Where each file of the guest launcher is copied to. */
export function guestFiles(runDir: string): Record<string, string> {
  const built = join(distDir, 'guest');
  const names = listDir(built).filter((name) => name.endsWith('.cjs'));
  return Object.fromEntries(names.map((name) => [join(built, name), join(guestDir(runDir), name)]));
}
