import type { Socket } from 'node:net';
import { formatDuration, within } from '../base/time.ts';
import { connectDirectly } from './addresses.ts';
import { proxyLogin, requestTunnel } from './dial.ts';
import type { Target } from './host-proxy.ts';
import { formatHostPort } from './hosts.ts';

/** Longer, so that the proxy can say why its own dial failed. */
const PROXY_ANSWER_MS = 120_000;

export async function tunnelThrough(proxy: URL, target: Target): Promise<Socket> {
  const socket = await connectDirectly(proxy.href);
  const tunnel = await within(PROXY_ANSWER_MS, requestTunnel(socket, formatHostPort(target), proxyLogin(proxy)));
  if (tunnel) return tunnel;
  socket.destroy();
  throw new Error(`the proxy gave no answer in ${formatDuration(PROXY_ANSWER_MS)}`);
}
