import type { Socket } from 'node:net';
import { parseJson } from './json.ts';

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

/** One HTTP request, which follows no redirect. `fetch` would add 10 MB to a launcher for as long as its task runs. */
export async function request(url: string, options: RequestOptions = {}): Promise<Reply> {
  const { method = 'GET', token, body, timeoutMs = 5000 } = options;
  // Most launches make no request, or none with TLS.
  const { request: send } = await (/^https:/i.test(url) ? import('node:https') : import('node:http'));
  const headers = {
    ...(token === undefined ? {} : { authorization: `Bearer ${token}` }),
    ...(body === undefined ? {} : { 'content-type': 'application/json' }),
    ...options.headers,
  };
  return new Promise((resolve, reject) => {
    // Agor binds "localhost", which may be either address family.
    const { socket } = options;
    const settings = {
      method,
      headers,
      autoSelectFamily: true,
      // Node would give an address up after 250 ms, which a busy process or a distant server can take.
      autoSelectFamilyAttemptTimeout: 1000,
      ...(socket ? { createConnection: () => socket, defaultPort: 443 } : { agent: false }),
    };
    const outgoing = send(url, settings, (response) => {
      let text = '';
      response.setEncoding('utf8').on('error', reject);
      response.on('data', (chunk: string) => {
        text += chunk;
        if (text.length > LARGEST_REPLY) outgoing.destroy(new Error('the reply is too large'));
      });
      response.on('end', () => resolve({ status: response.statusCode ?? 0, body: parseJson(text) }));
    });
    const timer = setTimeout(() => outgoing.destroy(new Error(`no answer in ${timeoutMs / 1000}s`)), timeoutMs);
    outgoing.on('close', () => clearTimeout(timer));
    outgoing.on('error', (error: NodeJS.ErrnoException) => reject(new Error(error.message || error.code)));
    outgoing.end(body === undefined || typeof body === 'string' ? body : JSON.stringify(body));
  });
}
