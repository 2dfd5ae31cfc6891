import { closeSync, constants, openSync, readSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { isatty } from 'node:tty';
import { errorCode } from '../base/failure.ts';
import { printable, writeAll } from '../base/output.ts';
import { inspectProcess } from '../base/processes.ts';

/* A question on the user's terminal, whatever stdin is. */

const POLL_MS = 50;

/** A job in the background would be stopped for reading. */
export function canAsk(): boolean {
  return isatty(2) && inspectProcess(process.pid)?.isInForeground === true;
}

/** Undefined while no whole line has been typed. */
function readLine(terminal: number): string | undefined {
  const line = Buffer.alloc(4096);
  try {
    return line.toString('utf8', 0, readSync(terminal, line));
  } catch (error) {
    return errorCode(error) === 'EAGAIN' ? undefined : '';
  }
}

/** The line that is typed, in lower case. There is none after Ctrl-D, or once `signal` is aborted. */
export async function askLine(question: string, signal?: AbortSignal): Promise<string | undefined> {
  const terminal = openSync('/dev/tty', constants.O_RDWR | constants.O_NONBLOCK);
  try {
    // What was typed before the question is no answer to it.
    while (readLine(terminal));
    writeAll(terminal, `\x1b[0magor-sandbox: ${printable(question)} `);
    for (; !signal?.aborted; await sleep(POLL_MS)) {
      const line = canAsk() ? readLine(terminal) : undefined;
      if (line) return line.trim().toLowerCase();
      if (line === '') break;
    }
    writeAll(terminal, '\n');
    return undefined;
  } finally {
    closeSync(terminal);
  }
}

/** An empty line is a yes. */
export async function confirm(question: string): Promise<boolean> {
  const line = await askLine(`${question} [Y/n]`);
  return line === '' || line === 'y' || line === 'yes';
}
