import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { MIB } from '../../base/files.ts';
import { isMapping, parseJson } from '../../base/json.ts';
import type { Asked, Responder } from '../../gate/handler.ts';
import { dial, whileOpen } from '../../gate/pool.ts';
import { RefusalError } from '../../gate/relay.ts';
import { urlHostPort } from '../../net/hosts.ts';
import { type Reply, type RequestOptions, request } from '../../net/request.ts';
import { FILTER_HEADER } from '../../protocol/job.ts';
import { judgeCall, refusalOfCall } from './calls.ts';
import type { FilterContext } from './filter.ts';
import { answerMcp } from './mcp.ts';
import { replyFor } from './replies.ts';
import { type Refused, refusalText } from './scope.ts';
import { relaySocket } from './socket.ts';

/* The few HTTP requests that an executor makes of the daemon. Each is made anew from what was judged. */

export interface Answer {
  status: number;
  headers?: OutgoingHttpHeaders;
  body?: unknown;
}

export type Send = (options: RequestOptions) => Promise<Reply>;

/** A result of one of new Agor's requests can be this large. */
const LARGEST_BODY = 8 * MIB;
/** JSON takes twenty times its size once it is parsed. */
const LARGEST_JSON = 2 * MIB;
const MOST_AT_ONCE = { requests: 8, sockets: 4 };
const ANSWER_MS = 600_000;

function connect({ gate, incoming }: Asked, url: string): Promise<Socket> {
  const scheme = /^https:/i.test(url) ? 'https' : 'http';
  return dial({ gate, target: urlHostPort(url), scheme, isOwn: true }, whileOpen(incoming.socket));
}

function sender(asked: Asked, url: string): Send {
  return async (options) => request(url, { ...options, timeoutMs: ANSWER_MS, socket: await connect(asked, url) });
}

async function readBody(incoming: IncomingMessage, mostBytes: number): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of incoming.iterator({ destroyOnReturn: false })) {
    size += chunk.length;
    if (size > mostBytes) {
      throw new RefusalError({ status: 413, message: `agor-sandbox: this request may have ${mostBytes / MIB} MiB.` });
    }
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

function forbidden(refusal: Refused, { tell }: FilterContext): Answer {
  tell(refusal);
  const message = `agor-sandbox: ${refusalText(refusal)}`;
  return { status: 403, body: { name: 'Forbidden', code: 403, className: 'forbidden', message } };
}

/** The result of one of new Agor's requests, which has a token of its own. */
async function passResult(asked: Asked, url: string, { vault }: FilterContext): Promise<Answer> {
  const { incoming } = asked;
  const own = Object.entries(incoming.headers).filter(([name]) => /^(content-type|x-agor-executor-.*)$/.test(name));
  const headers = Object.fromEntries(own.map(([name, value]) => [name, String(value)]));
  const body = await readBody(incoming, LARGEST_BODY);
  return { status: (await sender(asked, url)({ method: 'POST', token: vault.response.real, headers, body })).status };
}

/** New Agor's executor makes a call about its own task this way. Old Agor's makes none. */
async function passPost(asked: Asked, service: string, context: FilterContext): Promise<Answer> {
  const { scope, vault, daemonUrl } = context;
  const data = parseJson(await readBody(asked.incoming, LARGEST_JSON));
  const call = { method: 'create', service, data: isMapping(data) ? data : undefined, query: {} };
  const verdict = judgeCall(call, scope, vault.session);
  if ('refused' in verdict) return forbidden(verdict, context);
  const send = sender(asked, `${daemonUrl}/${service}`);
  const { status, body } = await send({ method: 'POST', token: vault.session.real, body: verdict.call.data });
  return { status, body: replyFor(body, verdict, context) };
}

async function answer(asked: Asked, context: FilterContext): Promise<Answer> {
  const { incoming } = asked;
  const { method = '', headers } = incoming;
  const { daemonUrl, task, vault, scope } = context;
  const path = asked.path.replace(/\?.*/s, '');
  const service = path.replace(new URL(`${daemonUrl}/`).pathname, '');
  const isPostWith = (token: string) => method === 'POST' && headers.authorization === `Bearer ${token}`;
  if (method === 'GET' && service === 'health') {
    const { status, body } = await sender(asked, `${daemonUrl}/health`)({});
    return { status, body: isMapping(body) ? { status: body.status, version: body.version } : undefined };
  }
  if (service === 'mcp') {
    const message = parseJson(await readBody(incoming, LARGEST_JSON));
    return answerMcp(incoming, message, sender(asked, `${daemonUrl}/mcp`), context);
  }
  if (task.response && path === new URL(task.response.url).pathname && isPostWith(vault.response.placeholder)) {
    return passResult(asked, task.response.url, context);
  }
  if (service.startsWith(`tasks/${scope.task}/`) && isPostWith(vault.session.placeholder)) {
    return passPost(asked, service, context);
  }
  const refusal = refusalOfCall({ method, service: path });
  // A client of Socket.IO falls back to polling when the daemon is down, and one of MCP looks for OAuth unasked.
  return forbidden(refusal, /^(socket\.io|\.well-known)\//.test(service) ? { ...context, tell() {} } : context);
}

/** Lets a few run at once, and has the others wait unread. */
function turns(most: number) {
  const waiting: (() => void)[] = [];
  let running = 0;
  return async <T>(work: () => Promise<T>): Promise<T> => {
    if (running < most) running++;
    else await new Promise<void>((resolve) => waiting.push(resolve));
    try {
      return await work();
    } finally {
      const next = waiting.shift();
      if (next) next();
      else running--;
    }
  };
}

export function filterResponder(context: FilterContext): Responder {
  const inTurn = turns(MOST_AT_ONCE.requests);
  const sockets = new Set<Duplex>();
  return {
    async request(asked: Asked, response: ServerResponse) {
      const { status, headers, body } = await inTurn(() => answer(asked, context));
      const text = body === undefined ? undefined : context.vault.withoutTokens(JSON.stringify(body));
      const type = text && { 'content-type': 'application/json' };
      response.writeHead(status, { ...headers, ...type, [FILTER_HEADER]: 'on' }).end(text);
    },
    async upgrade(asked, guest) {
      if (!asked.path.startsWith('/socket.io/') || sockets.size >= MOST_AT_ONCE.sockets) {
        const message = `agor-sandbox: a task has at most ${MOST_AT_ONCE.sockets} sockets to the daemon, at /socket.io/.`;
        throw new RefusalError({ status: 403, message });
      }
      sockets.add(guest.once('close', () => sockets.delete(guest)));
      await relaySocket(asked.incoming, guest, await connect(asked, context.daemonUrl), context);
    },
  };
}
