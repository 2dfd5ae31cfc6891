import { createHash, randomBytes } from 'node:crypto';

export function randomHex(length: number): string {
  return randomBytes(length).toString('hex').slice(0, length);
}

/** A file name for any list of strings. It is SHA-256, because agents can choose branch names. */
export function digest(...parts: string[]): string {
  return createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, 32);
}
