import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { dial } from '../net/dial.ts';
import { bareHost, formatHostPort, type HostPort, isLocalhost, isLowPort } from '../net/hosts.ts';
import { passOver } from '../protocol/debug.ts';
import {
  CHANNEL_PATHS,
  hasOwnWays,
  type Job,
  type Order,
  REDIRECT_VARIABLE,
  type Status,
  type TerminalSize,
  TUNNEL_VARIABLE,
  toHostPort,
} from '../protocol/job.ts';
import { type GuestChannel, proxyVariables } from './channel.ts';
import { carry } from './connections.ts';
import { type Dial, openForward, relay } from './forward.ts';
import { javaHomeOptions } from './home.ts';
import { lendPorts } from './lent-ports.ts';
import { listenAsProxy, tunnel } from './own-ways.ts';

/** There a program may mean a server of the guest's own, or the forward that an allowed name has resolved to. */
function mayBeOwn({ host }: HostPort): boolean {
  return isLocalhost(host) || /^127\.[\d.]+$/.test(host);
}

function throughGate(channel: GuestChannel): Dial {
  return ({ host }, port) => channel.tunnel(`${host}:${port}`);
}

/** Joins a connection to a published port with the guest's server. With none there, the stream ends at once. */
async function acceptInbound(channel: GuestChannel, port: number, id: string): Promise<void> {
  const far = await channel.post(CHANNEL_PATHS.inbound, id);
  await dial({ host: 'localhost', proxied: false }, port).then(
    (near) => carry(near, far),
    () => far.destroy(),
  );
}

function resize(job: Job, size: TerminalSize): void {
  Object.assign(job.terminal ?? {}, size);
  process.kill(process.pid, 'SIGWINCH');
}

async function followOrders(job: Job, channel: GuestChannel): Promise<void> {
  const forwarded = new Set(job.forwards.flatMap(({ port, at }) => (at ? [] : port)));
  const obey = async (order: Order) => {
    if ('signal' in order) process.kill(process.pid, order.signal);
    else if ('resize' in order) resize(job, order.resize);
    else if ('connect' in order) await acceptInbound(channel, order.connect, order.id);
    else if (!forwarded.has(order.forward)) {
      forwarded.add(order.forward);
      await openForward(toHostPort(order.forward), throughGate(channel));
    }
  };
  createInterface({ input: await channel.post(CHANNEL_PATHS.orders) })
    .on('error', passOver('an order from the host'))
    .on('line', (line) => obey(JSON.parse(line)).catch(passOver('an order from the host')));
}

/** Opens the proxy port, and the one for redirect.ts. Returns the variables that name them. */
async function openWaysOut(job: Job, channel: GuestChannel): Promise<Record<string, string>> {
  const hasOwn = hasOwnWays(job.channel);
  const proxy = hasOwn ? listenAsProxy(channel, job) : relay('127.0.0.1', 0, () => channel.post(CHANNEL_PATHS.proxy));
  const lender = lendPorts(async (target) =>
    hasOwn || mayBeOwn(target) ? tunnel(channel, target) : channel.tunnel(formatHostPort(target)),
  );
  return { ...proxyVariables(await proxy), [TUNNEL_VARIABLE]: String(await lender) };
}

function preloadOption(): string {
  const file = join(dirname(process.argv[1] ?? ''), 'redirect.cjs');
  // Before version 12, Node takes quotes as part of the name.
  return `--require ${/[\s"\\]/.test(file) ? JSON.stringify(file) : file}`;
}

type GiveUp = (status: Status) => Promise<never>;

/** Those that need a certain port come first. A listener that takes any free port could otherwise be given theirs. */
async function openListeners(job: Job, channel: GuestChannel, giveUp: GiveUp): Promise<Record<string, string>> {
  const rank = (forward: HostPort) => (isLocalhost(forward.host) && !isLowPort(forward) ? 0 : 1);
  const redirects: Record<string, number> = {};
  for (const forward of [...job.forwards].sort((a, b) => rank(a) - rank(b))) {
    const { host, port, isOptional } = forward;
    const standIn = await openForward(
      forward,
      forward.viaGate || !hasOwnWays(job.channel) ? throughGate(channel) : dial,
    ).catch(({ message }: Error) => (isOptional ? undefined : giveUp({ event: 'unreachable', host, port, message })));
    if (standIn !== undefined) redirects[`${bareHost(host)}:${port}`] = standIn;
  }
  return { ...(await openWaysOut(job, channel)), [REDIRECT_VARIABLE]: JSON.stringify(redirects) };
}

/** Opens the guest's forwards and its proxy port. Returns the variables that lead programs there. */
export async function openNetwork(job: Job, channel: GuestChannel, giveUp: GiveUp): Promise<Record<string, string>> {
  const [variables] = await Promise.all([openListeners(job, channel, giveUp), followOrders(job, channel)]);
  const JAVA_TOOL_OPTIONS = [variables.JAVA_TOOL_OPTIONS, ...javaHomeOptions()].join(' ');
  return { ...variables, JAVA_TOOL_OPTIONS, NODE_OPTIONS: preloadOption() };
}
