import type { Duplex } from 'node:stream';
import { within } from '../base/time.ts';
import { parseTarget } from '../model/rules.ts';
import { proxyFor, type Target } from '../net/host-proxy.ts';
import { isLoopbackAddress, isThisHost } from '../net/hosts.ts';
import { BAD_TARGET, type Gate } from './gate.ts';
import { refuseByHand } from './relay.ts';
import { firstBytes, refuseInside, serveRequests } from './serve.ts';

/** In some protocols the server speaks first. They wait this long where the host has a proxy. */
const FIRST_WORDS_MS = 250;

function hasProxy(target: Target): boolean {
  try {
    return proxyFor(target, 'http') !== undefined;
  } catch {
    // The request's own answer says what is wrong with it.
    return true;
  }
}

/** A company's proxy seldom tunnels to any port but 443, so it must get plain HTTP as requests. */
async function isHttpForProxy(target: Target, guest: Duplex): Promise<boolean> {
  if (target.port === 443 || !hasProxy(target)) return false;
  const first = await (target.port === 80 ? firstBytes(guest) : within(FIRST_WORDS_MS, firstBytes(guest)));
  return /^[A-Z]+ \//.test(first?.toString('latin1', 0, 32) ?? '');
}

/** Serves a connection that a program made with no proxy. It takes that for open, so a refusal comes in the server's place. */
export async function serveCaught(gate: Gate, asked: string, guest: Duplex): Promise<void> {
  const target = parseTarget(asked);
  if (!target) return refuseByHand(guest, BAD_TARGET);
  if (await isHttpForProxy(target, guest)) return serveRequests(gate, target, guest, 'http');
  const refusal = await gate.tunnel(asked, () => (guest.destroyed ? undefined : guest));
  if (!refusal) return;
  // Scripts poll such a port until its server is up, and would take any answer for that.
  const isNotUpYet = refusal.status !== 403 && (isThisHost(target.host) || isLoopbackAddress(target.host));
  if (isNotUpYet) guest.destroy();
  else await refuseInside(gate, target, guest, refusal);
}
