import type { IncomingMessage, ServerResponse } from 'node:http';
import { errorText, Failure } from '../../base/failure.ts';
import { MIB } from '../../base/files.ts';
import { DEEPEST_JSON, nestingTracker, parseJson } from '../../base/json.ts';
import { NO_WEBSOCKET } from '../relay.ts';
import { ANTHROPIC } from './anthropic.ts';
import type { Exchange } from './api.ts';
import { CallError, complete, type Upstream } from './completion.ts';
import { OPENAI } from './openai.ts';

/** As large as Anthropic's own API takes. */
const LARGEST_REQUEST = 32 * MIB;

async function readBody(incoming: IncomingMessage): Promise<unknown> {
  const [chunks, track] = [[] as Buffer[], nestingTracker()];
  let size = 0;
  for await (const chunk of incoming.iterator({ destroyOnReturn: false })) {
    size += chunk.length;
    if (size > LARGEST_REQUEST) throw new CallError(413, 'the request is larger than 32 MiB.');
    if (track(chunk) === 'too deep')
      throw new CallError(400, `the request is nested deeper than ${DEEPEST_JSON} levels.`);
    chunks.push(chunk);
  }
  return parseJson(Buffer.concat(chunks).toString());
}

/** Answers a request to Anthropic's or OpenAI's API from USAi's chat completions. */
export async function translate(
  upstream: Upstream,
  incoming: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const { method, url = '', headers } = incoming;
  const path = url.replace(/\?.*/s, '');
  const cancel = new AbortController();
  response.on('close', () => cancel.abort());
  const drop = (what: string) => upstream.gate.sayOnce(`USAi cannot take ${what.slice(0, 100)}, so that is left out.`);
  const exchange: Exchange = {
    body: undefined,
    headers,
    drop,
    complete: (model, fields, listener) =>
      complete(
        upstream,
        model,
        fields,
        { onStart() {}, onText() {}, onProgress() {}, drop, ...listener },
        cancel.signal,
      ),
    hasBegun: () => response.headersSent,
    event(type, fields) {
      if (!response.headersSent) response.writeHead(200, { 'content-type': 'text/event-stream' });
      response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`);
    },
    json: (status, body, more) =>
      void response.writeHead(status, { 'content-type': 'application/json', ...more }).write(JSON.stringify(body)),
  };
  const api = path.includes('/responses') ? OPENAI : ANTHROPIC;
  try {
    if (headers.upgrade) throw new CallError(NO_WEBSOCKET.status, NO_WEBSOCKET.message);
    const [, route] = Object.entries(api.routes).find(([end]) => path.endsWith(end)) ?? [];
    if (!route || method !== 'POST')
      throw new CallError(404, 'USAi stands in for this API, and has nothing for this path.');
    await route({ ...exchange, body: await readBody(incoming) });
  } catch (error) {
    const cause =
      error instanceof CallError ? error : new CallError(error instanceof Failure ? 401 : 502, errorText(error));
    cause.message = cause.message.replace(/^(agor-sandbox: )?/, 'agor-sandbox: ');
    api.fail(exchange, cause);
    incoming.resume();
  }
  response.end();
}
