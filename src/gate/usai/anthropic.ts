import { randomHex } from '../../base/ids.ts';
import { parseJson, someText } from '../../base/json.ts';
import { textList } from '../../base/record.ts';
import * as z from '../../base/zod.ts';
import { type Api, anyObject, type Exchange, readRequest } from './api.ts';
import { Conversation, type Drop, estimateTokens, imagePart, type Part, Tools, textPart } from './chat.ts';
import type { CallError, Completion } from './completion.ts';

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
const asBlocks = z.pipe(
  z.string(),
  z.transform((text) => [{ type: 'text', text }]),
);
const blockSchema = z.extend(leafSchema, {
  id: someText,
  name: someText,
  input: z.optional(z.unknown()),
  tool_use_id: someText,
  is_error: z.nullish(z.boolean()),
  content: z.catch(z.optional(z.union([z.array(leafSchema), asBlocks])), undefined),
});
const contentSchema: z.ZodMiniType<Block[]> = z.union([z.array(blockSchema), asBlocks]);
const requestSchema = z.object({
  model: z.string(),
  system: z.nullish(contentSchema),
  messages: z.array(z.object({ role: z.enum(['user', 'assistant', 'system']), content: contentSchema })),
  tools: z.nullish(z.array(z.object({ name: z.string(), description: someText, input_schema: anyObject }))),
  tool_choice: z.nullish(
    z.object({ type: z.string(), name: someText, disable_parallel_tool_use: z.optional(z.boolean()) }),
  ),
  max_tokens: z.optional(z.number()),
  temperature: z.optional(z.number()),
  top_p: z.optional(z.number()),
  stop_sequences: z.optional(textList),
  stream: z.optional(z.boolean()),
  thinking: z.nullish(z.object({ type: someText })),
  output_config: z.nullish(z.object({ format: z.nullish(z.object({ schema: anyObject })) })),
});

type Block = z.infer<typeof blockSchema>;
type Request = z.infer<typeof requestSchema>;

const STOP_REASONS: Record<string, string> = { length: 'max_tokens', content_filter: 'refusal' };
const ERROR_TYPES: Record<number, string> = {
  400: 'invalid_request_error',
  401: 'authentication_error',
  403: 'permission_error',
  404: 'not_found_error',
  429: 'rate_limit_error',
  503: 'overloaded_error',
};

function partsOf({ type, text = '', source, tool_name: tool }: Block, drop: Drop): Part[] {
  if (type === 'text') return [textPart(text)];
  if (type === 'tool_reference') return [textPart(`The tool ${tool} can be called now.`)];
  if (type === 'document' && source?.type === 'text') return [textPart(source.data ?? '')];
  if (type === 'image' && (source?.url || source?.data))
    return [imagePart(source.url ?? `data:${source.media_type};base64,${source.data}`)];
  drop(`a block of type ${JSON.stringify(type)}`);
  return type === 'document' ? [textPart('(A document that this model cannot read was left out.)')] : [];
}

function toChat(request: Request, drop: Drop) {
  const [conversation, tools] = [new Conversation(), new Tools<string>()];
  for (const { name, description, input_schema: schema } of request.tools ?? []) {
    if (schema) tools.add(name, description, schema, name);
    else drop(`the vendor's own tool ${JSON.stringify(name)}`);
  }
  if (request.thinking && request.thinking.type !== 'disabled') drop('extended thinking');
  // The first block is a note to Anthropic's own servers.
  for (const { text = '' } of request.system ?? []) if (!text.startsWith('x-anthropic-')) conversation.system(text);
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
  const schema = request.output_config?.format?.schema;
  const { max_tokens, temperature, top_p, stop_sequences: stop } = request;
  const format = schema && { response_format: { type: 'json_schema', json_schema: { name: 'answer', schema } } };
  const fields = {
    messages: conversation.messages(),
    ...tools.fields(choice, !isSerial),
    max_tokens,
    temperature,
    top_p,
    stop,
    ...format,
  };
  return { fields, tools };
}

function endOf({ calls, finish, usage }: Completion) {
  return {
    reason: { stop_reason: STOP_REASONS[finish] ?? (calls.length > 0 ? 'tool_use' : 'end_turn'), stop_sequence: null },
    usage: {
      input_tokens: usage.input - usage.cached,
      cache_read_input_tokens: usage.cached,
      output_tokens: usage.output,
    },
  };
}

async function messages({ body, drop, complete, event, json }: Exchange): Promise<void> {
  const request = readRequest(requestSchema, body);
  const { fields, tools } = toChat(request, drop);
  const head = { id: `msg_${randomHex(24)}`, type: 'message', role: 'assistant', model: request.model };
  // A call that was cut off in the middle cannot be made.
  const usesOf = ({ calls, finish }: Completion) =>
    calls.flatMap(({ id, name, arguments: text }) => {
      const input = anyObject.parse(parseJson(text));
      return !input && finish === 'length'
        ? []
        : { type: 'tool_use', id, name: tools.originOf(name) ?? name, input: input ?? {} };
    });
  if (!request.stream) {
    const answer = await complete(request.model, fields);
    const { reason, usage } = endOf(answer);
    const content = [...(answer.text ? [textPart(answer.text)] : []), ...usesOf(answer)];
    return json(200, { ...head, content, ...reason, usage });
  }

  let index = -1;
  const begin = (block: object) => event('content_block_start', { index: ++index, content_block: block });
  const answer = await complete(request.model, fields, {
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

async function countTokens({ body, drop, json }: Exchange): Promise<void> {
  json(200, { input_tokens: estimateTokens(toChat(readRequest(requestSchema, body), drop).fields) });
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

export const ANTHROPIC: Api = { routes: { '/messages': messages, '/messages/count_tokens': countTokens }, fail };
