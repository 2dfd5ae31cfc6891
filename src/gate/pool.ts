import { Agent } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { PROBE_MS } from '../net/connect.ts';
import type { Scheme, Target } from '../net/host-proxy.ts';
import { formatHostPort } from '../net/hosts.ts';
import { secure } from '../net/tls.ts';
import type { Gate } from './gate.ts';
import { RefusalError } from './relay.ts';

/* The gate's connections for requests that it has read. Each connection of the guest has one to a server at a time. */

export interface Route {
  gate: Gate;
  target: Target;
  scheme: Scheme;
  /** The operator named this address, so it needs no rule. */
  isOwn?: boolean;
}

interface Pool {
  /** The origin that its connections lead to. */
  origin: string;
  agent: Agent;
  close(): void;
}

const pools = new WeakMap<Duplex, Pool>();

/** A connection that the gate has judged and logged, with TLS begun if the scheme has it. */
export async function dial({ gate, target, scheme, isOwn }: Route, signal: AbortSignal): Promise<Socket> {
  const opened = await gate.open(target, scheme, isOwn);
  if ('status' in opened) throw new RefusalError(opened);
  const socket = scheme === 'https' ? await secure(opened, target.host, gate.authoritiesFor(target), signal) : opened;
  return gate.sending(socket);
}

/** Aborted when the guest's connection closes. */
export function whileOpen(guest: Duplex): AbortSignal {
  const controller = new AbortController();
  if (guest.destroyed) controller.abort();
  else guest.once('close', () => controller.abort());
  return controller.signal;
}

function openPool(route: Route, origin: string): Pool {
  const closed = new AbortController();
  const agent = new Agent({ keepAlive: true, keepAliveMsecs: PROBE_MS });
  const idle = () => Object.values(agent.freeSockets).flat();
  agent.createConnection = (_options, done) => {
    // A socket stays half open when its server closes, and an idle one would then take a request and never answer.
    const dropIfIdle = (socket: Socket) => idle().includes(socket) && socket.destroy();
    dial(route, closed.signal).then(
      (socket) => {
        socket.once('end', () => dropIfIdle(socket)).on('free', () => socket.readableEnded && socket.destroy());
        done?.(null, socket);
      },
      (error) => done?.(error, undefined as never),
    );
    return undefined;
  };
  const close = () => {
    closed.abort();
    // A request that is still going out keeps its connection until it has gone.
    agent.maxFreeSockets = 0;
    for (const socket of idle()) socket?.destroy();
  };
  return { origin, agent, close };
}

/** The agent for the next request on a connection of the guest. */
export function agentFor(guest: Duplex, route: Route): Agent {
  const origin = `${route.scheme}://${formatHostPort(route.target)}`;
  const last = pools.get(guest);
  if (last?.origin === origin) return last.agent;
  if (last) last.close();
  else guest.once('close', () => pools.get(guest)?.close());
  const pool = openPool(route, origin);
  pools.set(guest, pool);
  return pool.agent;
}
