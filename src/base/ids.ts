import { createHash, randomBytes } from 'node:crypto';

export function randomHex(length: number): string {
  return randomBytes(length).toString('hex').slice(0, length);
}

/** A file name for any list of strings. It is SHA-256, because agents can choose branch names. */
export function digest(...parts: string[]): string {
  return createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, 32);
}

/** Agor's own short ids are an id without its dashes, cut short. A sandbox's name holds the id's end. */
export function isShortFor(part: string, id: string): boolean {
  const [plain, wanted] = [id.replaceAll('-', ''), part.replaceAll('-', '')];
  return plain.startsWith(wanted) || plain.endsWith(wanted);
}
