import { fstatSync, writeSync } from 'node:fs';
import { Exit, errorCode, Failure, NO_ROOM } from './failure.ts';
import { sleepSync } from './time.ts';

/** Takes a message for the user. */
export type Say = (message: string) => void;

/** Undefined if the cause is only that nobody reads. */
export function lostOutput(error: unknown): Failure | undefined {
  const code = errorCode(error) ?? '';
  if (!NO_ROOM.includes(code)) return undefined;
  return new Failure(Exit.sandbox, `the output could not be written in full (${code}).`, 'Make room where it goes.');
}

/** Whether stdout and stderr lead to one place, as on a terminal or after `2>&1`. */
export function isOutputShared(): boolean {
  const [out, err] = [fstatSync(1, { bigint: true }), fstatSync(2, { bigint: true })];
  return out.ino !== 0n && out.ino === err.ino && out.dev === err.dev;
}

/** Writes all of `data` before returning, so that an exit cannot cut it short. False once nobody reads. */
export function writeAll(fd: number, data: string | Uint8Array, patienceMs = Number.POSITIVE_INFINITY): boolean {
  const bytes = typeof data === 'string' ? Buffer.from(data) : data;
  const deadline = Date.now() + patienceMs;
  for (let written = 0; written < bytes.length; ) {
    try {
      written += writeSync(fd, bytes, written);
    } catch (error) {
      const lost = fd === 1 && lostOutput(error);
      if (lost) throw lost;
      if (errorCode(error) !== 'EAGAIN' || Date.now() > deadline) return false;
      sleepSync(2);
    }
  }
  return true;
}

/** Writes out the characters that a terminal would act on, other than line ends and tabs. */
export function printable(text: string): string {
  return text.replace(/(?![\n\t])\p{Cc}/gu, (code) => `\\x${code.charCodeAt(0).toString(16).padStart(2, '0')}`);
}

export function print(line: string): void {
  writeAll(1, `${line}\n`);
}

export function printJson(value: unknown): void {
  // JSON allows the upper control codes as they are.
  print(JSON.stringify(value, null, 2).replace(/[\x7f-\x9f]/g, (code) => `\\u00${code.charCodeAt(0).toString(16)}`));
}

/** The wrapper's own messages go to stderr, because stdout belongs to the executor. */
export function warn(message: string): void {
  // A terminal that is in raw mode does not go back to the start of the line by itself.
  writeAll(2, `agor-sandbox: ${printable(message)}${fstatSync(2).isCharacterDevice() ? '\r' : ''}\n`, 1000);
}
