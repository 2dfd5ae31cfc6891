import { randomHex } from '../../base/ids.ts';
import type { Completion } from './answer.ts';
import type { Api, Exchange } from './api.ts';
import type { CallError } from './call-error.ts';
import { summarise } from './compaction.ts';
import { asksToCompact, type Origin, type Request, readResponsesRequest, toChat } from './openai-request.ts';
import { type MadeCall, unreadableCall } from './tool-calls.ts';

/* The answers of OpenAI's Responses. */

const INCOMPLETE_REASONS = { length: 'max_output_tokens', content_filter: 'content_filter' };

type Ending = Pick<Completion, 'cut' | 'usage'>;

function usageOf({ input, cached, output }: Completion['usage']): object {
  return {
    input_tokens: input,
    input_tokens_details: { cached_tokens: cached },
    output_tokens: output,
    total_tokens: input + output,
  };
}

function callItem({ id, name: called, input }: MadeCall, origin: Origin | undefined): object {
  const { type, name = called, namespace } = origin ?? {};
  const common = { id: `fc_${randomHex(24)}`, call_id: id, status: 'completed' };
  if (type === 'tool_search') return { type: 'tool_search_call', ...common, execution: 'client', arguments: input };
  if (type !== 'custom') return { type: 'function_call', ...common, name, namespace, arguments: JSON.stringify(input) };
  if (typeof input.input !== 'string') throw unreadableCall(name);
  return { type: 'custom_tool_call', ...common, name, namespace, input: input.input };
}

/** A response on its way to the guest: as events, or in one piece at its end. */
class ResponseWriter {
  readonly #exchange: Exchange;
  readonly #isStreamed: boolean;
  readonly #head: object;
  readonly #message = { type: 'message', id: `msg_${randomHex(24)}`, role: 'assistant' };
  readonly #output: object[] = [];
  #hasText = false;

  constructor(exchange: Exchange, { model, stream = false }: Request) {
    this.#exchange = exchange;
    this.#isStreamed = stream;
    this.#head = { id: `resp_${randomHex(24)}`, object: 'response', model };
  }

  onStart(): void {
    this.#event('response.created', { response: { ...this.#head, status: 'in_progress', output: [] } });
  }

  onProgress(): void {
    this.#event('response.in_progress', { response: this.#head });
  }

  onText(delta: string): void {
    if (!this.#hasText) this.#announce({ ...this.#message, status: 'in_progress', content: [] });
    this.#hasText = true;
    this.#event('response.output_text.delta', { item_id: this.#message.id, output_index: 0, content_index: 0, delta });
  }

  endText(text: string): void {
    if (!this.#hasText) return;
    this.#done({ ...this.#message, status: 'completed', content: [{ type: 'output_text', text, annotations: [] }] });
  }

  add(item: object): void {
    this.#announce(item);
    this.#done(item);
  }

  end({ cut, usage }: Ending): void {
    const status = cut ? 'incomplete' : 'completed';
    const details = cut && { reason: INCOMPLETE_REASONS[cut] };
    const whole = { ...this.#head, status, incomplete_details: details, output: this.#output, usage: usageOf(usage) };
    if (this.#isStreamed) this.#event(`response.${status}`, { response: whole });
    else this.#exchange.json(200, whole);
  }

  #announce(item: object): void {
    this.#event('response.output_item.added', { output_index: this.#output.length, item });
  }

  #done(item: object): void {
    this.#event('response.output_item.done', { output_index: this.#output.length, item });
    this.#output.push(item);
  }

  #event(type: string, fields: object): void {
    if (this.#isStreamed) this.#exchange.event(type, fields);
  }
}

async function compact(exchange: Exchange): Promise<void> {
  const request = readResponsesRequest(exchange);
  const { item, usage } = await summarise(exchange, request);
  const asked = request.input
    .filter(({ role }) => role === 'user')
    .map(({ content }) => ({ type: 'message', role: 'user', content }));
  exchange.json(200, { object: 'response.compaction', output: [...asked, item], usage: usageOf(usage) });
}

async function responses(exchange: Exchange): Promise<void> {
  const request = readResponsesRequest(exchange);
  const writer = new ResponseWriter(exchange, request);
  if (request.input.some(asksToCompact)) {
    const { item, usage } = await summarise(exchange, request);
    writer.onStart();
    writer.add(item);
    return writer.end({ usage });
  }
  const { chat, tools } = toChat(request, exchange);
  const answer = await exchange.complete(chat, writer);
  // Codex runs a call as soon as it has it, so none goes out before all have been read.
  const calls = answer.calls.map((call) => callItem(call, tools.originOf(call.name)));
  writer.endText(answer.text);
  for (const call of calls) writer.add(call);
  return writer.end(answer);
}

function codeOf({ isContextFull, status }: CallError): string {
  if (isContextFull) return 'context_length_exceeded';
  if (status === 429) return 'rate_limit_exceeded';
  if (status === 401) return 'invalid_api_key';
  return status >= 500 ? 'server_error' : 'invalid_request';
}

function fail({ hasBegun, event, json, headers }: Exchange, cause: CallError): void {
  const { isContextFull, status, message, retryAfter } = cause;
  const error = { code: codeOf(cause), message };
  // Codex compacts, waits or gives up only for a failure inside a stream, with these codes and these words.
  const isForCodex =
    /codex/i.test(String(headers.originator)) &&
    headers.accept === 'text/event-stream' &&
    (isContextFull || [401, 403, 429].includes(status));
  if (isForCodex && status === 429) error.message += ` Please try again in ${Number(retryAfter) || 2}s.`;
  if (isForCodex && (status === 401 || status === 403)) error.code = 'invalid_prompt';
  if (isForCodex || hasBegun()) event('response.failed', { response: { status: 'failed', error } });
  else json(isContextFull ? 400 : status, { error }, retryAfter ? { 'retry-after': retryAfter } : {});
}

export const OPENAI: Api = {
  routes: [
    { method: 'POST', path: '/responses', answer: responses },
    { method: 'POST', path: '/responses/compact', answer: compact },
  ],
  fail,
};
