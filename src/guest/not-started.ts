import { statSync } from 'node:fs';

/** What to do about a command that could not be started. Undefined if the program is simply not there. */
export function fixFor([program = '', ...args]: string[], code: string | undefined): string | undefined {
  if (code === 'EACCES') return 'It must be a file that may be run: use "chmod +x", or name its interpreter first.';
  if (code !== 'ENOENT') return undefined;
  if (program.includes('/') && statSync(program, { throwIfNoEntry: false })) {
    return 'The file is there, but not the interpreter that it names. Check its first line, and save it with LF line ends.';
  }
  const isShellLine = /^(\w+=|(cd|source|export|\.)$)/.test(program) || (args.length === 0 && /\s/.test(program));
  return isShellLine ? "No shell reads the command. For a line of shell, write: -- sh -c 'LINE'" : undefined;
}
