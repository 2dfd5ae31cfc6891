import { existsSync, readFileSync } from 'node:fs';
import { isLocalhost } from '../net/hosts.ts';
import type { Job } from '../protocol/job.ts';

const LOOK_MS = 250;
/** From here up Linux picks ports by itself, as for the guest launcher's own. */
const FIRST_PICKED = 32768;
/** A socket that listens at every address, at 127.0.0.1 or at ::1, as the kernel writes those. */
const AT_LOCALHOST = / (?:0+|0100007F|0{24}01000000|0{16}FFFF00000100007F):(\w{4}) 0+:0000 0A /g;

/** A connection would show in the server's own log, so the kernel's tables are read. */
function listeningPorts(): number[] {
  const tables = ['/proc/net/tcp', '/proc/net/tcp6'].filter(existsSync).map((file) => readFileSync(file, 'latin1'));
  return [...tables.join('').matchAll(AT_LOCALHOST)].map(([, port = '']) => Number.parseInt(port, 16));
}

/** Calls `onListening` once for each port that the job watches, when a server of the guest first listens there. */
export function watchPorts(
  { watchedPorts = [], watchesAll, forwards }: Job,
  onListening: (port: number) => void,
): void {
  const seen = new Set(forwards.flatMap(({ host, port }) => (isLocalhost(host) ? port : [])));
  const isDone = () => !watchesAll && watchedPorts.every((port) => seen.has(port));
  if (isDone()) return;
  const timer = setInterval(() => {
    for (const port of listeningPorts()) {
      if (seen.has(port) || !(watchedPorts.includes(port) || (watchesAll && port < FIRST_PICKED))) continue;
      seen.add(port);
      onListening(port);
    }
    if (isDone()) clearInterval(timer);
  }, LOOK_MS).unref();
}
