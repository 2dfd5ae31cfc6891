import { createInterface } from 'node:readline';
import { dial } from '../net/dial.ts';
import { bareHost, formatHostPort, type HostPort, isLocalhost, isLoopbackAddress, isLowPort } from '../net/hosts.ts';
import { passOver } from '../protocol/debug.ts';
import {
  CHANNEL_PATHS,
  type Forward,
  hasOwnWays,
  type Job,
  type Order,
  REDIRECT_VARIABLE,
  type Status,
  type TerminalSize,
  TUNNEL_VARIABLE,
} from '../protocol/job.ts';
import { catchConnections } from './catch.ts';
import { type GuestChannel, proxyVariables } from './channel.ts';
import { preloadOption } from './command.ts';
import { carry } from './connections.ts';
import { type Dial, openForward, relay } from './forward.ts';
import { javaHomeOptions } from './home.ts';
import { lendPorts } from './lent-ports.ts';
import { listenAsProxy, tunnel } from './own-ways.ts';

/** There a program may mean a server of the guest's own, or the forward that an allowed name has resolved to. */
function mayBeOwn({ host }: HostPort): boolean {
  return isLocalhost(host) || isLoopbackAddress(host);
}

/** The guest's port that stands for each HOST:PORT which it cannot listen at. */
type Redirects = Record<string, number>;

function placeOf({ host, port, at = isLocalhost(host) ? 'localhost' : host }: Forward): string {
  return `${at}:${port}`;
}

/** A probe wants the reason for a refusal as an error, and a program in the server's place. */
function throughGate(channel: GuestChannel, { probe }: Forward): Dial {
  return ({ host }, port) =>
    probe ? channel.tunnel(`${host}:${port}`) : channel.post(CHANNEL_PATHS.caught, `${host}:${port}`);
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
  const forwarded = new Set(job.forwards.map(placeOf));
  const obey = async (order: Order) => {
    if ('signal' in order) process.kill(process.pid, order.signal);
    else if ('resize' in order) resize(job, order.resize);
    else if ('connect' in order) await acceptInbound(channel, order.connect, order.id);
    else if (!forwarded.has(placeOf(order.forward))) {
      forwarded.add(placeOf(order.forward));
      await openForward(order.forward, throughGate(channel, order.forward));
    }
  };
  createInterface({ input: await channel.post(CHANNEL_PATHS.orders) })
    .on('error', passOver('an order from the host'))
    .on('line', (line) => obey(JSON.parse(line)).catch(passOver('an order from the host')));
}

/** For a guest whose connections are not caught: opens the proxy port, and the one for redirect.ts. */
async function proxySettings(job: Job, channel: GuestChannel, redirects: Redirects): Promise<Record<string, string>> {
  const hasOwn = hasOwnWays(job.channel);
  const proxy = hasOwn ? listenAsProxy(channel, job) : relay('127.0.0.1', 0, () => channel.post(CHANNEL_PATHS.proxy));
  const lender = lendPorts(async (target) =>
    hasOwn || mayBeOwn(target) ? tunnel(channel, target) : channel.tunnel(formatHostPort(target)),
  );
  return {
    ...proxyVariables(await proxy),
    [TUNNEL_VARIABLE]: String(await lender),
    [REDIRECT_VARIABLE]: JSON.stringify(redirects),
    NODE_OPTIONS: preloadOption('redirect'),
  };
}

type GiveUp = (status: Status) => Promise<never>;

/** Those that need a certain port come first. A listener that takes any free port could otherwise be given theirs. */
async function openListeners(job: Job, channel: GuestChannel, giveUp: GiveUp): Promise<Record<string, string>> {
  const rank = (forward: HostPort) => (isLocalhost(forward.host) && !isLowPort(forward) ? 0 : 1);
  const places = job.forwards.map(placeOf);
  const forwards = job.forwards.filter((forward, index) => places.indexOf(placeOf(forward)) === index);
  const redirects: Redirects = {};
  for (const forward of forwards.sort((a, b) => rank(a) - rank(b))) {
    const { host, port } = forward;
    const standIn = await openForward(
      forward,
      forward.viaGate || !hasOwnWays(job.channel) ? throughGate(channel, forward) : dial,
    ).catch(({ message }: Error) => giveUp({ event: 'unreachable', host, port, message }));
    if (standIn !== undefined) redirects[`${bareHost(host)}:${port}`] = standIn;
  }
  const isCaught = job.resolverFile !== undefined && (await catchConnections(channel, job.resolverFile));
  return isCaught ? {} : proxySettings(job, channel, redirects);
}

/** Opens the guest's ways to the gate. Returns the variables that programs need for that, if any. */
export async function openNetwork(job: Job, channel: GuestChannel, giveUp: GiveUp): Promise<Record<string, string>> {
  const [variables] = await Promise.all([openListeners(job, channel, giveUp), followOrders(job, channel)]);
  return { ...variables, JAVA_TOOL_OPTIONS: [variables.JAVA_TOOL_OPTIONS ?? [], javaHomeOptions()].flat().join(' ') };
}
