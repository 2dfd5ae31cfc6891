import { rmSync, truncateSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Failure } from '../base/failure.ts';
import { listDir, makePrivateDir } from '../base/files.ts';
import { warn } from '../base/output.ts';
import { tryLstat } from '../base/paths.ts';
import { isDamage } from '../base/record.ts';

/*
 * A sandbox's lease and its git baseline each have a second copy, for when the first is damaged or deleted. A copy is
 * rewritten in place, so the watchdog, which holds it open, can read it even after the whole state directory is removed.
 */

export const COPY_KINDS = ['lease', 'baseline'] as const;
type Kind = (typeof COPY_KINDS)[number];

const toldOf = new Set<string>();

export function copyFile(stateDir: string, sandbox: string, kind: Kind): string {
  return join(stateDir, 'copies', `${sandbox}.${kind}`);
}

/** The sandboxes that have a copy of this kind. */
export function copiesOf(stateDir: string, kind: Kind): string[] {
  const names = listDir(join(stateDir, 'copies')).filter((name) => name.endsWith(`.${kind}`));
  return names.map((name) => name.slice(0, -kind.length - 1));
}

export function writeCopy(file: string, text: string | Buffer): void {
  makePrivateDir(dirname(file));
  writeFileSync(file, text, { mode: 0o600 });
}

/** It is emptied first, so that the watchdog can tell this from the loss of the folder. */
export function dropCopy(file: string, removes = true): void {
  if (tryLstat(file)) truncateSync(file);
  if (removes) rmSync(file, { force: true });
}

/** A record, or its copy if it is missing or damaged. `lost` makes the error for when the copy will not do either. */
export function readWithCopy<T>(
  read: () => T | undefined,
  readCopy: () => T | undefined,
  lost: (what: string) => Failure,
): T | undefined {
  try {
    return read() ?? readCopy();
  } catch (error) {
    if (!isDamage(error)) throw error;
    const copy = readCopy();
    if (!copy) throw lost(error.what);
    if (!toldOf.has(error.what)) warn(`${error.what} Its copy is used.`);
    toldOf.add(error.what);
    return copy;
  }
}
