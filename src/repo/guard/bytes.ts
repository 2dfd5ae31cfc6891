import { realpathSync } from 'node:fs';

/*
 * A task can give a folder a name that is not UTF-8, which Node would read back as another name. So the guard holds
 * paths as "byte strings", with one character for each byte.
 */

export function toBytes(path: string): string {
  return Buffer.from(path).toString('latin1');
}

export function raw(bytes: string): Buffer {
  return Buffer.from(bytes, 'latin1');
}

export function toText(bytes: string): string {
  return raw(bytes).toString();
}

export function shown(path: string): string {
  return JSON.stringify(toText(path));
}

/** The real path, or undefined if nothing is there. */
export function resolveBytes(bytes: string): string | undefined {
  try {
    return realpathSync.native(raw(bytes), 'latin1');
  } catch {
    return undefined;
  }
}

/** Follows a pointer's text from the folder that it is relative to. */
export function follow(base: string, text: string): string | undefined {
  const path = text.replace(/[\r\n]+$/, '');
  return path.includes('\0') ? undefined : resolveBytes(path.startsWith('/') ? path : `${base}/${path}`);
}
