import { randomHex } from '../../base/ids.ts';

type Kind = 'box' | 'run' | 'plan';

let lastTime = 0;

/** Ids sort by age, so the newest records are found without reading the rest. */
export function newId(kind: Kind): string {
  lastTime = Math.max(lastTime + 1, Date.now());
  return `${kind}-${lastTime.toString(36).padStart(9, '0')}${randomHex(4)}`;
}

/** Only what passes here becomes part of a path. */
export function isId(kind: Kind, text: string): boolean {
  return text.startsWith(`${kind}-`) && /^[0-9a-z]{9}[0-9a-f]{4}$/.test(text.slice(kind.length + 1));
}

export function now(): string {
  return new Date().toISOString();
}
