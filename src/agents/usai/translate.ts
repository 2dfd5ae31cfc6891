import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { errorText, Failure } from '../../base/failure.ts';
import { KIB } from '../../base/files.ts';
import { NO_WEBSOCKET } from '../../gate/relay.ts';
import { ANTHROPIC } from './anthropic.ts';
import type { Exchange } from './api.ts';
import { readBody } from './body.ts';
import { Budget } from './budget.ts';
import { CallError } from './call-error.ts';
import { type Caller, complete, type Upstream } from './completion.ts';
import { OPENAI } from './openai.ts';

/** What the calls of one job have in common. */
interface JobCalls {
  budget: Budget;
  advised: Set<string>;
}

/** For a call's connections and their buffers. */
const BYTES_PER_CALL = 256 * KIB;
/** A guest can ask for any number of models that USAi lacks. */
const MOST_ADVICE = 10;

const jobs = new WeakMap<Upstream['gate'], JobCalls>();

/** Aborted once the answer is out, or the guest has left. An answer that waits behind another gets no `close`. */
function endOf({ socket }: IncomingMessage, response: ServerResponse): AbortSignal {
  const ended = new AbortController();
  const end = () => {
    socket.off('close', end);
    ended.abort();
  };
  socket.once('close', end);
  response.once('close', end);
  if (socket.destroyed) end();
  return ended.signal;
}

function callerOf({ gate }: Upstream, incoming: IncomingMessage, response: ServerResponse): Caller {
  const job = jobs.get(gate) ?? { budget: new Budget(), advised: new Set() };
  jobs.set(gate, job);
  const signal = endOf(incoming, response);
  return {
    share: job.budget.share(),
    signal,
    ready: async () => response.writableNeedDrain && once(response, 'drain', { signal }),
    drop: (what) => gate.sayOnce(`USAi cannot take ${what.slice(0, 100)}, so that is left out.`),
    advise(advice) {
      if (job.advised.has(advice) || job.advised.size >= MOST_ADVICE) return;
      job.advised.add(advice);
      gate.advise(advice);
    },
  };
}

function exchangeOf(upstream: Upstream, caller: Caller, incoming: IncomingMessage, response: ServerResponse): Exchange {
  return {
    body: undefined,
    query: new URLSearchParams(incoming.url?.split('?')[1]),
    headers: incoming.headers,
    drop: caller.drop,
    advise: caller.advise,
    complete: (request, listener) => complete(upstream, caller, request, listener),
    hasBegun: () => response.headersSent,
    event(type, fields) {
      if (!response.headersSent) response.writeHead(200, { 'content-type': 'text/event-stream' });
      response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`);
    },
    json(status, body, headers) {
      response.writeHead(status, { 'content-type': 'application/json', ...headers }).write(JSON.stringify(body));
    },
  };
}

function asCallError(error: unknown): CallError {
  const cause =
    error instanceof CallError ? error : new CallError(error instanceof Failure ? 401 : 502, errorText(error));
  cause.message = cause.message.replace(/^(agor-sandbox: )?/, 'agor-sandbox: ');
  return cause;
}

/** Answers a request to Anthropic's or OpenAI's API from USAi's chat completions. */
export async function translate(
  upstream: Upstream,
  incoming: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const { method, url = '', headers } = incoming;
  const path = url.replace(/\?.*/s, '');
  const api = path.includes('/responses') ? OPENAI : ANTHROPIC;
  const caller = callerOf(upstream, incoming, response);
  const exchange = exchangeOf(upstream, caller, incoming, response);
  const { share, signal } = caller;
  try {
    if (headers.upgrade) throw new CallError(NO_WEBSOCKET.status, NO_WEBSOCKET.message);
    const route = api.routes.find((each) => each.method === method && path.endsWith(each.path));
    if (!route) throw new CallError(404, 'USAi stands in for this API, and has nothing for this path.');
    share.take(BYTES_PER_CALL);
    await route.answer({ ...exchange, body: await readBody(incoming, share) });
  } catch (error) {
    if (!exchange.hasBegun()) share.release();
    api.fail(exchange, asCallError(error));
    incoming.resume();
  }
  response.end();
  // An answer is held until the guest has read it.
  if (signal.aborted) share.release();
  else signal.addEventListener('abort', share.release);
}
