import { spawn, spawnSync } from 'node:child_process';
import type { Writable } from 'node:stream';
import { isatty } from 'node:tty';
import { writeAll } from '../../base/output.ts';
import { passOver } from '../../protocol/debug.ts';
import type { TerminalSize } from '../../protocol/job.ts';

/** Puts the terminal back if we are killed, unless the user's shell has already done so. Node does it at other exits. */
const RESTORER = 'trap "" HUP INT TERM; read _ <&3 || [ "$(stty -g)" != "$2" ] || stty "$1"';
/** Undoes what a full-screen program had no chance to: colours, a hidden cursor, mouse reports, the other screen. */
const PLAIN_SCREEN = '\x1b[0m\x1b[?25h\x1b[?1000;1002;1003;1004;1006;2004l\x1b[?1047l';

function stty(...args: string[]): string {
  return spawnSync('stty', args, { stdio: [0, 'pipe', 'ignore'], encoding: 'utf8' }).stdout?.trim() ?? '';
}

export function terminalSize(): TerminalSize {
  const screen = [process.stdout, process.stderr].find(({ isTTY }) => isTTY);
  return { rows: screen?.rows || 24, columns: screen?.columns || 80 };
}

export function terminalVariables(): Record<string, string> {
  const { TERM = 'xterm', COLORTERM } = process.env;
  return { TERM, ...(COLORTERM && { COLORTERM }) };
}

/** Passes every key on as it is. Node's own raw mode would still turn each line feed into a new line. */
export function enterRawMode(): () => void {
  const saved = stty('-g');
  stty('raw', '-echo');
  const { stdio } = spawn('/bin/sh', ['-c', RESTORER, 'agor-sandbox', saved, stty('-g')], {
    detached: true,
    stdio: [0, 'ignore', 'ignore', 'pipe'],
  });
  return () => {
    stty(saved);
    (stdio[3] as Writable).on('error', passOver('restoring the terminal')).end('\n');
  };
}

export function resetScreen(): void {
  if (isatty(1)) writeAll(1, PLAIN_SCREEN);
}
