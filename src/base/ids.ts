import { closeSync, openSync, readSync } from 'node:fs';
import { sha256 } from '@noble/hashes/sha2';

/* Neither uses node:crypto, which takes longer to load than a whole launch takes to plan. */

export function randomHex(length: number): string {
  const bytes = Buffer.alloc(Math.ceil(length / 2));
  const fd = openSync('/dev/urandom', 'r');
  try {
    for (let filled = 0; filled < bytes.length; ) filled += readSync(fd, bytes, filled, bytes.length - filled, null);
  } finally {
    closeSync(fd);
  }
  return bytes.toString('hex').slice(0, length);
}

/** A file name for any list of strings. It is SHA-256, because agents can choose branch names. */
export function digest(...parts: string[]): string {
  return Buffer.from(sha256(Buffer.from(JSON.stringify(parts)))).toString('hex', 0, 16);
}
