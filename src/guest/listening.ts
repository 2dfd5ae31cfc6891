import { existsSync, readFileSync } from 'node:fs';

const LOOK_MS = 500;

/** A connection would show in the server's own log, so the kernel's tables are read. */
function listeningPorts(): number[] {
  const tables = ['/proc/net/tcp', '/proc/net/tcp6'].filter(existsSync).map((file) => readFileSync(file, 'latin1'));
  return [...tables.join('').matchAll(/:(\w{4}) 0+:0000 0A /g)].map(([, port = '']) => Number.parseInt(port, 16));
}

/** Calls `onListening` once for each of these ports, when a server of the guest first listens there. */
export function watchPorts(ports: number[], onListening: (port: number) => void): void {
  const waiting = new Set(ports);
  const timer = setInterval(() => {
    for (const port of listeningPorts()) if (waiting.delete(port)) onListening(port);
    if (waiting.size === 0) clearInterval(timer);
  }, LOOK_MS).unref();
}
