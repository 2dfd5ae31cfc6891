import { randomHex } from '../../base/ids.ts';
import { parseJson } from '../../base/json.ts';
import * as z from '../../base/zod.ts';
import type { Api, Exchange } from './api.ts';
import { type ToolCall, textPart } from './chat.ts';
import type { CallError, Completion } from './completion.ts';
import { asksToCompact, type Origin, type Request, readResponsesRequest, SUMMARY, toChat } from './openai-request.ts';

/* The answers of OpenAI's Responses. */

const SUMMARISE =
  'Write a summary of this conversation from which you could go on with the work: the goal, what was done and found, and what is left. Call no tool.';

function usageOf({ usage: { input, cached, output } }: Completion): object {
  return {
    input_tokens: input,
    input_tokens_details: { cached_tokens: cached },
    output_tokens: output,
    total_tokens: input + output,
  };
}

function callItem({ id, name: called, arguments: text }: ToolCall, origin: Origin | undefined): object {
  const { type, name = called, namespace } = origin ?? {};
  const common = { id: `fc_${randomHex(24)}`, call_id: id, status: 'completed' };
  if (type === 'tool_search')
    return { type: 'tool_search_call', ...common, execution: 'client', arguments: parseJson(text) ?? {} };
  if (type !== 'custom') return { type: 'function_call', ...common, name, namespace, arguments: text };
  const input = z.object({ input: z.string() }).safeParse(parseJson(text)).data?.input ?? text;
  return { type: 'custom_tool_call', ...common, name, namespace, input };
}

/** The vendor compacts on its own side, so here the model is asked for a summary. What does not fit is cut from the start. */
async function summarise(exchange: Exchange, request: Request): Promise<{ item: object; answer: Completion }> {
  const { conversation, toolFields } = toChat(request, exchange.drop);
  conversation.user([textPart(SUMMARISE)]);
  try {
    const answer = await exchange.complete(request.model, { messages: conversation.messages(), ...toolFields });
    return { item: { type: 'compaction', encrypted_content: SUMMARY + answer.text }, answer };
  } catch (error) {
    if (!(error as CallError).isContextFull || request.input.length < 2) throw error;
    return summarise(exchange, { ...request, input: request.input.slice(Math.ceil(request.input.length / 3)) });
  }
}

async function compact(exchange: Exchange): Promise<void> {
  const request = readResponsesRequest(exchange.body);
  const { item, answer } = await summarise(exchange, request);
  const asked = request.input
    .filter(({ role }) => role === 'user')
    .map(({ content }) => ({ type: 'message', role: 'user', content }));
  exchange.json(200, { object: 'response.compaction', output: [...asked, item], usage: usageOf(answer) });
}

async function responses(exchange: Exchange): Promise<void> {
  const request = readResponsesRequest(exchange.body);
  const event = request.stream ? exchange.event : () => {};
  const response = { id: `resp_${randomHex(24)}`, object: 'response', model: request.model };
  const output: object[] = [];
  const add = (item: object, isAnnounced = false) => {
    if (!isAnnounced) event('response.output_item.added', { output_index: output.length, item });
    event('response.output_item.done', { output_index: output.push(item) - 1, item });
  };
  const onStart = () => event('response.created', { response: { ...response, status: 'in_progress', output: [] } });
  let answer: Completion;
  if (request.input.some(asksToCompact)) {
    const summary = await summarise(exchange, request);
    answer = summary.answer;
    onStart();
    add(summary.item);
  } else {
    const { conversation, tools, options, toolFields } = toChat(request, exchange.drop);
    const message = { type: 'message', id: `msg_${randomHex(24)}`, role: 'assistant' };
    let hasText = false;
    answer = await exchange.complete(
      request.model,
      { messages: conversation.messages(), ...toolFields, ...options },
      {
        onStart,
        onText(delta) {
          if (!hasText)
            event('response.output_item.added', {
              output_index: 0,
              item: { ...message, status: 'in_progress', content: [] },
            });
          hasText = true;
          event('response.output_text.delta', { item_id: message.id, output_index: 0, content_index: 0, delta });
        },
        onProgress: () => event('response.in_progress', { response }),
      },
    );
    if (hasText)
      add(
        { ...message, status: 'completed', content: [{ type: 'output_text', text: answer.text, annotations: [] }] },
        true,
      );
    for (const call of answer.finish === 'length' ? [] : answer.calls) add(callItem(call, tools.originOf(call.name)));
  }
  const reason = { length: 'max_output_tokens', content_filter: 'content_filter' }[answer.finish];
  const status = reason ? 'incomplete' : 'completed';
  const whole = { ...response, status, incomplete_details: reason && { reason }, output, usage: usageOf(answer) };
  if (request.stream) event(`response.${status}`, { response: whole });
  else exchange.json(200, whole);
}

function fail(
  { hasBegun, event, json, headers }: Exchange,
  { isContextFull, status, message, retryAfter }: CallError,
): void {
  const byStatus =
    status === 429
      ? 'rate_limit_exceeded'
      : status === 401
        ? 'invalid_api_key'
        : status >= 500
          ? 'server_error'
          : 'invalid_request';
  const error = { code: isContextFull ? 'context_length_exceeded' : byStatus, message };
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

export const OPENAI: Api = { routes: { '/responses': responses, '/responses/compact': compact }, fail };
