import { Agent, type IncomingMessage, request, type ServerResponse } from 'node:http';
import { forwardHttp } from '../../net/exchange.ts';
import { endToEnd } from '../../net/http.ts';
import { LOOPBACK } from '../../net/listen.ts';
import { LARGEST_BODY } from './requests.ts';

export interface Upstream {
  name: string;
  port: number;
  /** Known only to the gateway and to this one service. */
  token: string;
  /** Set once the service has ended. Another program may hold its port from then on. */
  exitCode?: number;
}

/** With these, some frameworks act on another method or path than the one that was judged. */
const OVERRIDES = /^(x.(http.)?method(.override)?|x.(original|rewrite).ur[il]|x.forwarded.*|forwarded)$/;
const REPLACED = /^(host|authorization|content-length|transfer-encoding)$/;
const DRAIN_MS = 800;

/** An idle connection is dropped before a server would drop it, which could fail a request on its way. */
const agent = new Agent({ keepAlive: true, timeout: 1000 });

/** The whole body, or undefined if it is too large. The excess is dropped for a moment, so that the caller hears why. */
export async function readBody(incoming: IncomingMessage): Promise<Buffer | undefined> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of incoming.iterator({ destroyOnReturn: false })) {
    size += chunk.length;
    if (size > LARGEST_BODY) break;
    chunks.push(chunk);
  }
  if (size <= LARGEST_BODY) return Buffer.concat(chunks);
  const hangUp = setTimeout(() => incoming.destroy(), DRAIN_MS);
  incoming.once('end', () => clearTimeout(hangUp)).resume();
  return undefined;
}

/** Sends a request on with the service's own token, and streams the answer back. Rejects if none begins. */
export function forward(
  { port, token }: Upstream,
  incoming: IncomingMessage,
  path: string,
  body: Buffer,
  response: ServerResponse,
): Promise<void> {
  const kept = Object.entries(endToEnd(incoming.headers)).filter(
    ([name]) => !OVERRIDES.test(name) && !REPLACED.test(name),
  );
  const headers = { ...Object.fromEntries(kept), authorization: `Bearer ${token}`, 'content-length': body.length };
  const outgoing = request({ host: LOOPBACK, port, method: incoming.method, path, headers, agent });
  outgoing.write(body);
  return forwardHttp(incoming, outgoing, response);
}
