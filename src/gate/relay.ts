import type { ServerResponse } from 'node:http';
import { errorText, Failure } from '../base/failure.ts';
import type { Gate, Opened, Refusal } from './gate.ts';
import { secure } from './tls.ts';
import type { Target } from './upstream.ts';

/** Codex tries a WebSocket first, and falls back only on this status. */
export const NO_WEBSOCKET: Refusal = { status: 426, message: 'agor-sandbox: USAi has no WebSocket.' };

/** Most clients show only the status line of a proxy's answer, so that has the cause too. */
export function statusText({ message }: Refusal): string {
  return message.replace(/[^ -~]/g, '?');
}

export function refuse(response: ServerResponse, refusal: Refusal): void {
  if (response.headersSent) return void response.destroy();
  response.writeHead(refusal.status, statusText(refusal), { 'content-type': 'text/plain' }).end(`${refusal.message}\n`);
}

export class RefusalError extends Error {
  readonly refusal: Refusal;

  constructor(refusal: Refusal) {
    super(refusal.message);
    this.refusal = refusal;
  }
}

/** A connection for requests that the gate has read, with TLS begun if the scheme has it. */
export async function openForRequests(
  gate: Gate,
  target: Target,
  scheme: 'http' | 'https',
  isOwn = false,
): Promise<Opened> {
  const opened = await gate.open(target, scheme, isOwn);
  if ('status' in opened) throw new RefusalError(opened);
  const socket =
    scheme === 'https' ? await secure(opened.socket, target.host, gate.authoritiesFor(target)) : opened.socket;
  return { ...opened, socket: gate.sending(socket) };
}

export function refusalOf(error: unknown): Refusal {
  // Each bundle has its own copy of the class.
  if (error instanceof Error && 'refusal' in error) return error.refusal as Refusal;
  const cause = error instanceof Failure ? error.message : `the server gave no usable answer (${errorText(error)}).`;
  return { status: 502, message: `agor-sandbox: ${cause}` };
}
