import * as z from 'zod/mini';
import { randomHex } from '../../base/ids.ts';
import { someText } from '../../base/json.ts';
import type { Completion } from './answer.ts';
import { type Api, anyObject, contentOf, type Exchange, listOf, modelSchema, readRequest } from './api.ts';
import type { CallError } from './call-error.ts';
import { Conversation, type Drop, estimateTokens, imagePart, LEFT_OUT, type Part, Tools, textPart } from './chat.ts';

/* Anthropic's Messages, as Claude Code speaks it. */

const leafSchema = z.object({
  type: z.string(),
  text: someText,
  tool_name: someText,
  source: z.catch(
    z.optional(z.object({ type: someText, media_type: someText, data: someText, url: someText })),
    undefined,
  ),
});
const blockSchema = z.extend(leafSchema, {
  id: someText,
  name: someText,
  input: z.optional(z.unknown()),
  tool_use_id: someText,
  is_error: z.nullish(z.boolean()),
  content: z.optional(contentOf(leafSchema, 'text')),
});
const contentSchema = contentOf(blockSchema, 'text');
const requestSchema = z.object({
  model: modelSchema,
  system: z.nullish(contentSchema),
  messages: listOf(z.object({ role: z.enum(['user', 'assistant', 'system']), content: contentSchema })),
  tools: z.nullish(listOf(z.object({ name: z.string(), description: someText, input_schema: anyObject }))),
  tool_choice: z.nullish(
    z.object({ type: z.string(), name: someText, disable_parallel_tool_use: z.optional(z.boolean()) }),
  ),
  max_tokens: z.optional(z.number()),
  temperature: z.optional(z.number()),
  top_p: z.optional(z.number()),
  stop_sequences: z.optional(listOf(z.string())),
  stream: z.optional(z.boolean()),
  thinking: z.nullish(z.object({ type: someText })),
  output_config: z.nullish(z.object({ format: z.nullish(z.object({ schema: anyObject })) })),
});

type Leaf = z.infer<typeof leafSchema>;
type Request = z.infer<typeof requestSchema>;

const STOP_REASONS = { length: 'max_tokens', content_filter: 'refusal' };
const ERROR_TYPES: Record<number, string> = {
  400: 'invalid_request_error',
  401: 'authentication_error',
  403: 'permission_error',
  404: 'not_found_error',
  429: 'rate_limit_error',
  503: 'overloaded_error',
  529: 'overloaded_error',
};

function partsOf({ type, text = '', source, tool_name: tool }: Leaf, drop: Drop): Part[] {
  if (type === 'text') return [textPart(text)];
  if (type === 'tool_reference') return [textPart(`The tool ${tool} can be called now.`)];
  if (type === 'document' && source?.type === 'text') return [textPart(source.data ?? '')];
  if (type === 'image' && (source?.url || source?.data))
    return [imagePart(source.url ?? `data:${source.media_type};base64,${source.data}`)];
  drop(`a block of type ${JSON.stringify(type)}`);
  return type.endsWith('thinking') ? [] : [LEFT_OUT];
}

function toChat(request: Request, drop: Drop) {
  const conversation = new Conversation();
  const tools = new Tools<string>();
  for (const { name, description, input_schema: schema } of request.tools ?? []) {
    if (schema) tools.add(name, description, schema, name);
    else drop(`the vendor's own tool ${JSON.stringify(name)}`);
  }
  if (request.thinking && request.thinking.type !== 'disabled') drop('extended thinking');
  // The first block is a note to Anthropic's own servers.
  for (const { text = '' } of request.system ?? []) if (!text.startsWith('x-anthropic-')) conversation.system(text);
  const format = request.output_config?.format;
  if (format) conversation.askForJson(format.schema);
  for (const { role, content } of request.messages) {
    for (const block of content) {
      const { type, text = '', id = '', name = '' } = block;
      if (type === 'tool_use') {
        conversation.assistant([], [{ id, name: tools.nameFor(name), arguments: JSON.stringify(block.input ?? {}) }]);
      } else if (type === 'tool_result') {
        const parts = (block.content ?? []).flatMap((inner) => partsOf(inner, drop));
        conversation.result(block.tool_use_id ?? '', [
          ...(block.is_error ? [textPart('The call failed:')] : []),
          ...parts,
        ]);
      } else if (role === 'system') conversation.system(text);
      else if (role === 'user' && text.startsWith('<system-reminder>')) conversation.remind(text);
      else conversation[role](partsOf(block, drop));
    }
  }
  const { type, name, disable_parallel_tool_use: isSerial } = request.tool_choice ?? {};
  const choice = name
    ? { type: 'function', function: { name: tools.nameFor(name) } }
    : type === 'any'
      ? 'required'
      : type;
  const chat = {
    model: request.model,
    ...tools.fields(conversation, choice, !isSerial),
    max_completion_tokens: request.max_tokens,
    temperature: request.temperature,
    top_p: request.top_p,
    stop: request.stop_sequences,
  };
  return { chat, tools };
}

function endOf({ calls, cut, usage }: Completion) {
  const ownEnd = calls.length > 0 ? 'tool_use' : 'end_turn';
  return {
    reason: { stop_reason: cut ? STOP_REASONS[cut] : ownEnd, stop_sequence: null },
    usage: {
      input_tokens: usage.input - usage.cached,
      cache_read_input_tokens: usage.cached,
      output_tokens: usage.output,
    },
  };
}

async function messages(exchange: Exchange): Promise<void> {
  const { drop, complete, event, json } = exchange;
  const request = readRequest(requestSchema, exchange);
  const { chat, tools } = toChat(request, drop);
  const head = { id: `msg_${randomHex(24)}`, type: 'message', role: 'assistant', model: request.model };
  const usesOf = ({ calls }: Completion) =>
    calls.map(({ id, name, input }) => ({ type: 'tool_use', id, name: tools.originOf(name) ?? name, input }));
  if (!request.stream) {
    const answer = await complete(chat);
    const { reason, usage } = endOf(answer);
    const content = [...(answer.text ? [textPart(answer.text)] : []), ...usesOf(answer)];
    return json(200, { ...head, content, ...reason, usage });
  }

  let index = -1;
  const begin = (block: object) => event('content_block_start', { index: ++index, content_block: block });
  const answer = await complete(chat, {
    onStart: () =>
      event('message_start', {
        message: { ...head, content: [], stop_reason: null, usage: { input_tokens: 0, output_tokens: 0 } },
      }),
    onText(text) {
      if (index < 0) begin(textPart(''));
      event('content_block_delta', { index, delta: { type: 'text_delta', text } });
    },
    onProgress: () => event('ping', {}),
  });
  if (index >= 0) event('content_block_stop', { index });
  for (const use of usesOf(answer)) {
    begin({ ...use, input: {} });
    event('content_block_delta', {
      index,
      delta: { type: 'input_json_delta', partial_json: JSON.stringify(use.input) },
    });
    event('content_block_stop', { index });
  }
  const { reason, usage } = endOf(answer);
  event('message_delta', { delta: reason, usage });
  return event('message_stop', {});
}

function countTokens(exchange: Exchange): void {
  const { chat } = toChat(readRequest(requestSchema, exchange), exchange.drop);
  exchange.json(200, { input_tokens: estimateTokens(chat) });
}

/** WebFetch asks this before it fetches a page. The gate's rules decide on the fetch itself. */
function domainInfo({ query, json }: Exchange): void {
  json(200, { domain: query.get('domain'), can_fetch: true });
}

function fail(
  { hasBegun, event, json }: Exchange,
  { isContextFull, message, retryAfter, status: given }: CallError,
): void {
  // Claude Code compacts on these words, and takes a 404 for a model that it should fall back from in silence.
  const status = isContextFull || (given === 404 && message.includes('USAi answered')) ? 400 : given;
  const error = {
    type: ERROR_TYPES[status] ?? 'api_error',
    message: isContextFull ? `prompt is too long: ${message}` : message,
  };
  const headers = {
    ...(retryAfter && { 'retry-after': retryAfter }),
    'x-should-retry': String(status === 429 || status === 408 || status >= 500),
  };
  if (hasBegun()) event('error', { error });
  else json(status, { type: 'error', error }, headers);
}

export const ANTHROPIC: Api = {
  routes: [
    { method: 'POST', path: '/messages', answer: messages },
    { method: 'POST', path: '/messages/count_tokens', answer: countTokens },
    { method: 'GET', path: '/api/web/domain_info', answer: domainInfo },
  ],
  fail,
};
