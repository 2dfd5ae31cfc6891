import type { ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { errorText, Failure } from '../base/failure.ts';
import type { Refusal } from './gate.ts';

/** Codex tries a WebSocket first, and falls back only on this status. */
export const NO_WEBSOCKET: Refusal = { status: 426, message: 'agor-sandbox: USAi has no WebSocket.' };

/** Most clients show only the status line of a proxy's answer, so that has the cause too. */
function statusText({ message }: Refusal): string {
  return message.replace(/[^ -~]/g, '?');
}

export function refuse(response: ServerResponse, refusal: Refusal): void {
  if (response.headersSent) return void response.destroy();
  response.writeHead(refusal.status, statusText(refusal), { 'content-type': 'text/plain' }).end(`${refusal.message}\n`);
}

/** For a connection that Node no longer reads as HTTP. */
export function refuseByHand(guest: Duplex, refusal: Refusal): void {
  const text = statusText(refusal);
  const headers = `Content-Type: text/plain\r\nContent-Length: ${text.length + 1}\r\nConnection: close`;
  guest.resume().end(`HTTP/1.1 ${refusal.status} ${text}\r\n${headers}\r\n\r\n${text}\n`);
}

export class RefusalError extends Error {
  readonly refusal: Refusal;

  constructor(refusal: Refusal) {
    super(refusal.message);
    this.refusal = refusal;
  }
}

export function refusalOf(error: unknown): Refusal {
  if (error instanceof RefusalError) return error.refusal;
  const cause = error instanceof Failure ? error.message : `the server gave no usable answer (${errorText(error)}).`;
  return { status: 502, message: `agor-sandbox: ${cause}` };
}
