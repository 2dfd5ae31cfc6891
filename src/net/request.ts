import { type IncomingHttpHeaders, request as send } from 'node:http';
import type { Socket } from 'node:net';
import { parseJson } from '../base/json.ts';
import { connectDirectly } from './addresses.ts';

export interface Reply {
  status: number;
  /** The parsed JSON, or undefined if the body is not JSON. */
  body: unknown;
  text: string;
  headers: IncomingHttpHeaders;
}

export interface RequestOptions {
  method?: string;
  token?: string;
  headers?: Record<string, string>;
  /** A string is sent as it is, anything else as JSON. */
  body?: unknown;
  timeoutMs?: number;
  /** An open connection to send it on, TLS included. Without one it goes directly, as Agor's executor does. */
  socket?: Socket;
}

const LARGEST_REPLY = 16 * 1024 * 1024;

/** A request of the launcher's own. It follows no redirect. `fetch` would add 10 MB for as long as the task runs. */
export async function request(url: string, options: RequestOptions = {}): Promise<Reply> {
  const { method = 'GET', token, body, timeoutMs = 5000 } = options;
  const isTls = /^https:/i.test(url);
  const headers = {
    ...(token === undefined ? {} : { authorization: `Bearer ${token}` }),
    ...(body === undefined ? {} : { 'content-type': 'application/json' }),
    ...options.headers,
  };
  return new Promise((resolve, reject) => {
    const createConnection = (_: unknown, use: (error: Error | null, socket: Socket) => void) => {
      Promise.resolve(options.socket ?? connectDirectly(url)).then((socket) => use(null, socket), fail);
      return undefined;
    };
    const fail = (error: NodeJS.ErrnoException) => {
      clearTimeout(timer);
      outgoing.destroy();
      reject(new Error(error.message || error.code));
    };
    const settings = { method, headers, createConnection, protocol: 'http:', defaultPort: isTls ? 443 : 80 };
    const outgoing = send(url, settings, (response) => {
      let text = '';
      response.setEncoding('utf8').on('error', reject);
      response.on('data', (chunk: string) => {
        text += chunk;
        if (text.length > LARGEST_REPLY) fail(new Error('the reply is too large'));
      });
      const { statusCode: status = 0, headers } = response;
      response.on('end', () => resolve({ status, headers, text, body: parseJson(text) }));
    });
    const timer = setTimeout(() => fail(new Error(`no answer in ${timeoutMs / 1000}s`)), timeoutMs);
    outgoing.on('close', () => clearTimeout(timer)).on('error', fail);
    outgoing.end(body === undefined || typeof body === 'string' ? body : JSON.stringify(body));
  });
}
