import { closeSync, existsSync, readdirSync, readFileSync } from 'node:fs';

const FOLDER = '/proc/self/fdinfo';
const CLOSE_ON_EXEC = 0o2000000;

function isPassedOn(fd: number): boolean {
  // The listing had a descriptor of its own.
  if (!existsSync(`${FOLDER}/${fd}`)) return false;
  const flags = /^flags:\s*(\d+)/m.exec(readFileSync(`${FOLDER}/${fd}`, 'utf8'))?.[1];
  return flags !== undefined && (Number.parseInt(flags, 8) & CLOSE_ON_EXEC) === 0;
}

/**
 * Closes what our caller left open, as a shell does with `exec 200>lock`. Node keeps only the low descriptors from its
 * children. A higher one would hold that lock for as long as a box lives, or lead a guest to a folder of the host.
 */
export function closeInherited(): void {
  const open = existsSync(FOLDER) ? readdirSync(FOLDER).map(Number) : [];
  for (const fd of open.filter((each) => each > 2 && isPassedOn(each))) closeSync(fd);
}
