import { type Agent, type IncomingMessage, type OutgoingHttpHeaders, request, type ServerResponse } from 'node:http';
import { type Duplex, pipeline, type Transform } from 'node:stream';
import { isDeepStrictEqual } from 'node:util';
import { createBrotliDecompress, createUnzip } from 'node:zlib';
import { formatHostPort } from '../../base/hosts.ts';
import { SHORTEST_SECRET } from '../../base/redact.ts';
import { freeSpentChunks } from '../../base/spent-chunks.ts';
import { exchange } from '../../guest/exchange.ts';
import { answerHeaders, endToEnd, HEADER_LIMIT, passHead, spelledAs, splitUrl } from '../../guest/http.ts';
import { relayUpgrade } from '../../guest/upgrade.ts';
import type { Gate } from '../gate.ts';
import { RefusalError } from '../relay.ts';
import { parseTarget } from '../rules.ts';
import { isBound, readValue, type Secret } from '../secrets.ts';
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

const DECODERS = new Map([
  ['gzip', createUnzip],
  ['deflate', createUnzip],
  ['br', createBrotliDecompress],
]);

async function* decoded(answer: IncomingMessage, decoder: Transform): AsyncGenerator<Buffer> {
  try {
    yield* pipeline(answer, decoder, () => {});
  } catch (error) {
    // Some servers name an encoding for a body that is empty.
    if (answer.readableDidRead || !answer.complete) throw error;
  }
}

function send({ target, secrets, agent, gate }: Passage, incoming: IncomingMessage, more: OutgoingHttpHeaders) {
  const { method } = incoming;
  const { host = '' } = incoming.headers;
  const named = parseTarget(host, target.port);
  // Some programs send a whole URL even through a tunnel.
  const { authority = host, path } = splitUrl(incoming);
  // A server would answer TRACE with the key, and a whole URL could name another of its sites.
  if (
    /^TRAC[EK]$/.test(method ?? '') ||
    !path.startsWith('/') ||
    !isDeepStrictEqual(parseTarget(authority, target.port), named)
  ) {
    throw new RefusalError({
      status: 400,
      message: 'agor-sandbox: a host that has a secret takes no TRACE, and no URL of another site than Host names.',
    });
  }
  const bound = secrets.filter((secret) => named && isBound(secret, named));
  const { headers, used, sent } = swapCredentials(endToEnd(incoming.headers), bound);
  // An answer must be readable, so that a key in it can be found.
  const plain = sent.length > 0 ? { 'accept-encoding': 'identity' } : {};
  if (sent.length > 0) delete headers['sec-websocket-extensions'];
  const spelled = spelledAs(incoming, { ...headers, ...plain, ...more });
  const outgoing = request({ method, path, headers: spelled, agent, ...HEADER_LIMIT });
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

function maskedHeaders(headers: NodeJS.Dict<string[]>, hidden: string[]): OutgoingHttpHeaders {
  const mask = (values: string[] = []) => values.map((value) => maskText(value, hidden));
  return Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, mask(value)]));
}

export async function passRequest(
  passage: Passage,
  incoming: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const { outgoing, hidden } = send(passage, incoming, {});
  // A client tries again when a connection that it had kept is dropped, but not when it is told 502.
  outgoing.on('error', () => outgoing.reusedSocket && !response.headersSent && response.destroy());
  const answer = await exchange(incoming, outgoing, response);
  const headers = answerHeaders(answer);
  const hasBody =
    incoming.method !== 'HEAD' &&
    ![204, 206, 304].includes(answer.statusCode ?? 0) &&
    answer.headers['content-length'] !== '0';
  const decoder = hasBody && DECODERS.get(answer.headers['content-encoding']?.toLowerCase() ?? '')?.();
  for (const name of decoder ? ['content-encoding', 'content-length'] : []) delete headers[name];
  passHead(answer, response, maskedHeaders(headers, hidden), maskText(answer.statusMessage ?? '', hidden));
  const masking = maskStream(hidden).on('data', freeSpentChunks);
  pipeline(decoder ? decoded(answer, decoder) : answer, masking, response, () => {});
}

/** A WebSocket. Its handshake gets the key, and its frames pass as they are. */
export async function passUpgrade(passage: Passage, incoming: IncomingMessage, guest: Duplex): Promise<void> {
  const { outgoing, hidden } = send(passage, incoming, { connection: 'Upgrade', upgrade: incoming.headers.upgrade });
  await relayUpgrade(outgoing, guest, {
    headers: (headers) => maskedHeaders(headers, hidden),
    stream: () => maskStream(hidden),
  });
}
