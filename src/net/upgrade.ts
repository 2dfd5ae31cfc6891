import { once } from 'node:events';
import {
  type ClientRequest,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  type RequestListener,
  type Server,
  STATUS_CODES,
} from 'node:http';
import { type Duplex, finished, pipeline, type Transform } from 'node:stream';
import { passOver } from '../protocol/debug.ts';
import { answerHeaders, createRelayServer, spelledAs } from './http.ts';

/** What an answer goes through on its way to the program that asked. */
export interface AnswerFilter {
  text(reason: string): string;
  headers(headers: NodeJS.Dict<string[]>): OutgoingHttpHeaders;
  streams(answer: IncomingMessage): Transform[];
}

function headOf(firstLine: string, message: IncomingMessage, headers: OutgoingHttpHeaders): Buffer {
  const lines = Object.entries(spelledAs(message, headers)).flatMap(([name, values]) =>
    [values].flat().map((value) => `${name}: ${value}\r\n`),
  );
  return Buffer.from(`${firstLine}\r\n${lines.join('')}\r\n`, 'latin1');
}

/**
 * Sends a request to upgrade. If the server agrees, bytes then pass both ways, and any other answer ends the connection.
 * It rejects if there is no answer.
 */
export async function relayUpgrade(outgoing: ClientRequest, near: Duplex, filter?: AnswerFilter): Promise<void> {
  const passHead = (answer: IncomingMessage, headers: NodeJS.Dict<string[]>) => {
    const { statusCode = 502 } = answer;
    near.write(
      headOf(`HTTP/1.1 ${statusCode} ${STATUS_CODES[statusCode] ?? ''}`, answer, filter?.headers(headers) ?? headers),
    );
  };
  outgoing.on('upgrade', (answer, far, head) => {
    passHead(answer, answer.headersDistinct);
    far.unshift(head);
    near.once('close', () => far.destroy()).pipe(far);
    pipeline([far, ...(filter?.streams(answer) ?? []), near], () => near.destroy());
  });
  outgoing.on('response', (answer) => {
    passHead(answer, { ...answerHeaders(answer), connection: ['close'] });
    pipeline([answer, ...(filter?.streams(answer) ?? []), near.resume()], passOver('a WebSocket'));
  });
  outgoing.on('error', passOver('a WebSocket')).end();
  finished(near, () => outgoing.destroy());
  await Promise.race([once(outgoing, 'upgrade'), once(outgoing, 'response')]);
}

function isWebSocket({ method, headers }: IncomingMessage): boolean {
  return method === 'GET' && headers.upgrade?.toLowerCase() === 'websocket';
}

/** It declines an offer of any other protocol than WebSocket, such as h2c, and serves that request as a plain one. */
export function createProxyServer(
  handle: RequestListener,
  handleWebSocket: (incoming: IncomingMessage, near: Duplex) => Promise<void>,
): Server {
  const server = createRelayServer(handle, { shouldUpgradeCallback: isWebSocket });
  server.prependListener('request', ({ headers }) => delete headers.upgrade);
  return server.on('upgrade', (incoming, near, head) => {
    near.on('error', passOver('a WebSocket')).unshift(head);
    if (isWebSocket(incoming)) {
      handleWebSocket(incoming, near).catch(() => near.destroy());
      return;
    }
    // Before 22.21 Node asks no callback. It has stopped reading HTTP here, so the request is put back without the offer.
    const { method, url, httpVersion, headersDistinct } = incoming;
    const { upgrade: _, ...headers } = headersDistinct;
    near.unshift(headOf(`${method} ${url} HTTP/${httpVersion}`, incoming, { ...headers, connection: 'close' }));
    server.emit('connection', near);
  });
}
