import type { Socket } from 'node:net';
import { urlHostPort } from '../base/hosts.ts';
import { parseJson } from '../base/json.ts';
import { connectDirectly } from './addresses.ts';

export interface Reply {
  status: number;
  /** The parsed JSON, or undefined if the body is not JSON. */
  body: unknown;
}

export interface RequestOptions {
  method?: string;
  token?: string;
  headers?: Record<string, string>;
  /** A string is sent as it is, anything else as JSON. */
  body?: unknown;
  timeoutMs?: number;
  /** An open connection to send it on, TLS included. */
  socket?: Socket;
}

const LARGEST_REPLY = 16 * 1024 * 1024;

/** Directly, as Agor's executor dials its daemon. */
async function dial(url: string, isTls: boolean): Promise<Socket> {
  const target = urlHostPort(url);
  const socket = await connectDirectly(target);
  return isTls ? (await import('./upstream.ts')).secure(socket, target.host) : socket;
}

/** A request of the launcher's own. It follows no redirect. `fetch` would add 10 MB for as long as the task runs. */
export async function request(url: string, options: RequestOptions = {}): Promise<Reply> {
  const { method = 'GET', token, body, timeoutMs = 5000 } = options;
  const isTls = /^https:/i.test(url);
  // Upkeep seldom makes a request.
  const { request: send } = await import('node:http');
  const headers = {
    ...(token === undefined ? {} : { authorization: `Bearer ${token}` }),
    ...(body === undefined ? {} : { 'content-type': 'application/json' }),
    ...options.headers,
  };
  return new Promise((resolve, reject) => {
    const createConnection = (_: unknown, use: (error: Error | null, socket: Socket) => void) => {
      Promise.resolve(options.socket ?? dial(url, isTls)).then((socket) => use(null, socket), fail);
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
      response.on('end', () => resolve({ status: response.statusCode ?? 0, body: parseJson(text) }));
    });
    const timer = setTimeout(() => fail(new Error(`no answer in ${timeoutMs / 1000}s`)), timeoutMs);
    outgoing.on('close', () => clearTimeout(timer)).on('error', fail);
    outgoing.end(body === undefined || typeof body === 'string' ? body : JSON.stringify(body));
  });
}
