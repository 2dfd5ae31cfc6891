import { once } from 'node:events';
import type { IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { type Agent, type ClientRequest, request, STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import { pipeline, type Transform } from 'node:stream';
import { createBrotliDecompress, createUnzip } from 'node:zlib';
import { formatHostPort } from '../../base/hosts.ts';
import { SHORTEST_SECRET } from '../../base/redact.ts';
import type { Gate } from '../gate.ts';
import { endToEnd, RefusalError } from '../relay.ts';
import { parseTarget } from '../rules.ts';
import type { Secret } from '../secrets.ts';
import { isBound, readValue } from '../secrets.ts';
import type { Target } from '../upstream.ts';
import { maskStream, maskText } from './mask.ts';
import { swapCredentials } from './swap.ts';

/** One connection of the guest whose TLS is open. */
export interface Passage {
  gate: Gate;
  target: Target;
  secrets: Secret[];
  /** Its connections to the real server. */
  agent: Agent;
}

const DECODERS: Record<string, () => Transform> = {
  gzip: createUnzip,
  deflate: createUnzip,
  br: createBrotliDecompress,
};

function send({ target, secrets, agent, gate }: Passage, incoming: IncomingMessage, more: OutgoingHttpHeaders) {
  const { method, url: path = '' } = incoming;
  // A server would answer TRACE with the key, and a whole URL could name another of its sites.
  if (/^TRAC[EK]$/.test(method ?? '') || !path.startsWith('/')) {
    throw new RefusalError({
      status: 400,
      message: 'agor-sandbox: a host that has a secret takes no TRACE, and no whole URL.',
    });
  }
  const { host = '' } = incoming.headers;
  const named = parseTarget(/:\d+$/.test(host) ? host : `${host}:${target.port}`);
  const bound = secrets.filter((secret) => named && isBound(secret, named));
  const { headers, used, sent } = swapCredentials(endToEnd(incoming), bound);
  // An answer must be readable, so that a key in it can be found.
  const plain = sent.length > 0 ? { 'accept-encoding': 'identity' } : {};
  if (sent.length > 0) delete headers['sec-websocket-extensions'];
  const outgoing = request({ method, path, headers: { ...headers, ...plain, ...more }, agent });
  outgoing.on('response', ({ statusCode }) => {
    for (const name of statusCode === 401 ? new Set(used) : [])
      gate.report({ refusedKey: name, host: formatHostPort(target) });
  });
  // A server can also have kept a key from an earlier request.
  const known = secrets.flatMap((secret) => {
    try {
      return readValue(secret);
    } catch {
      return [];
    }
  });
  return { outgoing, hidden: [...new Set([...sent, ...known])].filter((value) => value.length >= SHORTEST_SECRET) };
}

function maskedHeaders(headers: IncomingHttpHeaders, hidden: string[]): OutgoingHttpHeaders {
  const mask = (value: string | string[] = '') =>
    Array.isArray(value) ? value.map((each) => maskText(each, hidden)) : maskText(value, hidden);
  return Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, mask(value)]));
}

export async function passRequest(
  passage: Passage,
  incoming: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const { outgoing, hidden } = send(passage, incoming, {});
  response.on('close', () => response.writableFinished || outgoing.destroy());
  const [answer] = (await once(incoming.pipe(outgoing.on('error', () => {})), 'response')) as [IncomingMessage];
  const { 'transfer-encoding': _, ...headers } = endToEnd(answer);
  const hasBody =
    incoming.method !== 'HEAD' &&
    ![204, 206, 304].includes(answer.statusCode ?? 0) &&
    headers['content-length'] !== '0';
  const encoding = headers['content-encoding']?.toLowerCase() ?? '';
  const decoders = hasBody && Object.hasOwn(DECODERS, encoding) ? [(DECODERS[encoding] as () => Transform)()] : [];
  for (const name of decoders.length > 0 ? ['content-encoding', 'content-length'] : []) delete headers[name];
  response.writeHead(answer.statusCode ?? 502, maskedHeaders(headers, hidden)).flushHeaders();
  pipeline([answer, ...decoders, maskStream(hidden), response], () => {});
}

function headOf({ statusCode }: IncomingMessage, headers: OutgoingHttpHeaders): string {
  const lines = Object.entries(headers).flatMap(([name, values]) =>
    [values].flat().map((value) => `${name}: ${value}\r\n`),
  );
  return `HTTP/1.1 ${statusCode} ${STATUS_CODES[statusCode ?? 0] ?? ''}\r\n${lines.join('')}\r\n`;
}

/** A WebSocket. Its handshake gets the key, and its frames pass as they are. */
export function passUpgrade(passage: Passage, incoming: IncomingMessage, guest: Duplex): ClientRequest {
  const { outgoing, hidden } = send(passage, incoming, { connection: 'Upgrade', upgrade: incoming.headers.upgrade });
  outgoing.on('upgrade', (answer, far, head) => {
    guest.write(headOf(answer, maskedHeaders(answer.headers, hidden)));
    far.unshift(head);
    pipeline(guest, far, () => far.destroy());
    pipeline(far, maskStream(hidden), guest, () => guest.destroy());
  });
  outgoing.on('response', (answer) => {
    const { 'transfer-encoding': _, ...headers } = endToEnd(answer);
    guest.write(headOf(answer, { ...maskedHeaders(headers, hidden), connection: 'close' }));
    pipeline(answer, maskStream(hidden), guest, () => {});
  });
  return outgoing.on('error', () => guest.destroy()).end();
}
