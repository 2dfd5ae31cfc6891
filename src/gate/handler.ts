import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import type { Scheme, Target } from '../net/host-proxy.ts';
import type { Gate } from './gate.ts';

/** A request of the guest that the gate has read, whether it came through a tunnel or named a whole URL. */
export interface Asked {
  gate: Gate;
  incoming: IncomingMessage;
  target: Target;
  scheme: Scheme;
  /** HOST[:PORT] as the request's URL has it, or else its Host header. */
  authority: string;
  path: string;
}

export interface Responder {
  request(asked: Asked, response: ServerResponse): Promise<void>;
  /** A request for a WebSocket. The gate answers it if this rejects. */
  upgrade(asked: Asked, guest: Duplex): Promise<void>;
}

/** Reads the requests that a guest sends to some servers. The gate passes every other connection on unread. */
export interface Handler {
  matches(target: Target, scheme: Scheme): boolean;
  /** Completes "the gate opens TLS to …" in a message. */
  purpose(target: Target): string;
  /** Called for each request, so that a job which sends none does not load the code. */
  responder(): Promise<Responder>;
}
