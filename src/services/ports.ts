import { createServer } from 'node:net';
import { readText } from '../base/files.ts';
import { listen } from '../net/listen.ts';

/** Finds a free port, or proves that `wanted` is free. Otherwise whatever held it would pass the health check. */
export async function freePort(wanted?: number): Promise<number> {
  const server = createServer();
  const port = await listen(server, wanted);
  await new Promise((resolve) => server.close(resolve));
  return port;
}

/** Whether something listens at this port on every interface. Without /proc that is unknown, and counts as no. */
export function listensEverywhere(port: number): boolean {
  const row = new RegExp(`^ *\\d+: 0+:${port.toString(16).padStart(4, '0')} \\S+ 0A `, 'im');
  return ['tcp', 'tcp6'].some((table) => row.test(readText(`/proc/net/${table}`, Number.POSITIVE_INFINITY) ?? ''));
}
