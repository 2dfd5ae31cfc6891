import * as z from 'zod/mini';
import { someText } from '../../base/json.ts';
import { anyObject, contentOf, type Exchange, listOf, modelSchema, readRequest } from './api.ts';
import { CallError } from './call-error.ts';
import { type ChatRequest, Conversation, type Drop, imagePart, LEFT_OUT, type Part, Tools, textPart } from './chat.ts';

/* A request to OpenAI's Responses, as Codex sends it. */

/** A namespace's name is repeated for each of its tools, so it has to be short. */
const nameSchema = z.string().check(z.regex(/^.{0,256}$/s));
const toolSchema = z.object({
  type: nameSchema,
  name: z.optional(nameSchema),
  description: someText,
  parameters: anyObject,
  format: z.nullish(z.object({ definition: someText })),
});
const toolsSchema = z.nullish(listOf(z.extend(toolSchema, { tools: z.nullish(listOf(toolSchema)) })));
const partSchema = z.object({ type: z.string(), text: someText, image_url: someText });
const contentSchema = z.optional(contentOf(partSchema, 'input_text'));
const itemSchema = z.object({
  type: someText,
  role: someText,
  content: contentSchema,
  output: contentSchema,
  call_id: someText,
  name: someText,
  namespace: someText,
  arguments: z.optional(z.unknown()),
  input: someText,
  encrypted_content: someText,
  tools: toolsSchema,
});
const requestSchema = z.object({
  model: modelSchema,
  instructions: someText,
  input: z.pipe(
    z.transform((input) => (typeof input === 'string' ? [{ role: 'user', content: input }] : input)),
    listOf(itemSchema),
  ),
  tools: toolsSchema,
  tool_choice: z.nullish(z.union([z.string(), z.object({ name: someText })])),
  parallel_tool_calls: z.optional(z.boolean()),
  max_output_tokens: z.nullish(z.number()),
  temperature: z.nullish(z.number()),
  top_p: z.nullish(z.number()),
  previous_response_id: someText,
  conversation: z.optional(z.unknown()),
  stream: z.optional(z.boolean()),
  reasoning: anyObject,
  text: z.nullish(z.object({ format: z.nullish(z.object({ type: someText, schema: anyObject })) })),
});

export type Request = z.infer<typeof requestSchema>;
export type Item = z.infer<typeof itemSchema>;
export type Origin = { type: string; name: string; namespace?: string };

/** Starts what a compaction item holds when the summary is ours, and not the vendor's cipher. */
export const SUMMARY = 'agor-sandbox-summary:';

const SEALED_SUMMARY =
  'This conversation was compacted by OpenAI, into a form that USAi cannot read. The model does not know that part of it.';

export function readResponsesRequest(exchange: Exchange): Request {
  const request = readRequest(requestSchema, exchange);
  const hasReference = request.input.some(({ type }) => type === 'item_reference');
  if (request.previous_response_id || request.conversation || hasReference) {
    throw new CallError(
      400,
      'USAi stores no responses, so previous_response_id, conversation and item_reference cannot be used. Send the whole conversation as input.',
    );
  }
  return request;
}

export function summaryIn({ encrypted_content: sealed }: Item): string | undefined {
  return sealed?.startsWith(SUMMARY) ? sealed.slice(SUMMARY.length) : undefined;
}

function fullName(name = '', namespace?: string): string {
  return namespace && namespace !== 'functions'
    ? `${namespace.replace(/(?<!_)_+$/, '')}__${name.replace(/^_+/, '')}`
    : name;
}

function partsOf(content: Item['content'], drop: Drop): Part[] {
  return (content ?? []).flatMap(({ type, text, image_url: url }) => {
    if (url) return imagePart(url);
    if (type.endsWith('text')) return textPart(text ?? '');
    drop(`content of type ${JSON.stringify(type)}`);
    return LEFT_OUT;
  });
}

function addTools(tools: Tools<Origin>, listed: Request['tools'], drop: Drop, namespace?: string): void {
  for (const { type, name = type, description = '', parameters, format, tools: inner } of listed ?? []) {
    const origin = { type, name, namespace };
    if (type === 'namespace') addTools(tools, inner, drop, name);
    else if (type === 'function' || type === 'tool_search')
      tools.add(fullName(name, namespace), description, parameters, origin);
    else if (type !== 'custom') drop(`the vendor's own tool ${JSON.stringify(type)}`);
    else {
      // A tool that takes free text, such as apply_patch, gets it as its one argument.
      const input = {
        type: 'string',
        description: `The whole input, as plain text. ${format?.definition ? `Its grammar:\n${format.definition}` : ''}`,
      };
      tools.add(fullName(name, namespace), description, { properties: { input }, required: ['input'] }, origin);
    }
  }
}

export function toConversation(request: Request, { drop, advise }: Exchange) {
  const conversation = new Conversation();
  const tools = new Tools<Origin>();
  addTools(tools, request.tools, drop);
  if (request.reasoning) drop('a setting for reasoning');
  conversation.system(request.instructions ?? '');
  for (const item of request.input) {
    const { type = 'message', role, call_id: id = '', content = [] } = item;
    const summary = summaryIn(item);
    const call = (name: string, input: unknown) =>
      conversation.assistant(
        [],
        [{ id, name: tools.nameFor(name), arguments: typeof input === 'string' ? input : JSON.stringify(input ?? {}) }],
      );
    addTools(tools, item.tools, drop);
    if (type === 'message' && (role === 'user' || role === 'assistant')) conversation[role](partsOf(content, drop));
    else if (type === 'message') conversation.system(content.map(({ text }) => text).join('\n\n'));
    else if (type === 'function_call') call(fullName(item.name, item.namespace), item.arguments);
    else if (type === 'custom_tool_call') call(fullName(item.name, item.namespace), { input: item.input });
    else if (type === 'tool_search_call') call('tool_search', item.arguments);
    else if (type === 'tool_search_output')
      conversation.result(id, [
        textPart(`Tools found, which can be called now: ${JSON.stringify(namesIn(item.tools))}`),
      ]);
    else if (type.endsWith('_call_output')) conversation.result(id, partsOf(item.output, drop));
    else if (summary !== undefined) conversation.user([textPart(`A summary of the conversation so far:\n${summary}`)]);
    else if (type.includes('compaction') && item.encrypted_content) {
      advise(SEALED_SUMMARY);
      conversation.user([LEFT_OUT]);
    } else if (!item.tools && !asksToCompact(item)) drop(`an item of type ${JSON.stringify(type)}`);
  }
  return { conversation, tools };
}

export function toChat(request: Request, exchange: Exchange): { chat: ChatRequest; tools: Tools<Origin> } {
  const { conversation, tools } = toConversation(request, exchange);
  const format = request.text?.format;
  if (format && format.type !== 'text') conversation.askForJson(format.schema);
  const choice = request.tool_choice ?? undefined;
  const chosen =
    typeof choice === 'object' ? { type: 'function', function: { name: tools.nameFor(choice.name ?? '') } } : choice;
  const chat = {
    model: request.model,
    ...tools.fields(conversation, chosen, request.parallel_tool_calls),
    max_completion_tokens: request.max_output_tokens ?? undefined,
    temperature: request.temperature ?? undefined,
    top_p: request.top_p ?? undefined,
  };
  return { chat, tools };
}

function namesIn(listed: Request['tools']): string[] {
  return (listed ?? []).flatMap(({ name, tools }) => tools?.map((tool) => fullName(tool.name, name)) ?? name ?? []);
}

export function asksToCompact({ type, encrypted_content: sealed }: Item): boolean {
  return type === 'compaction_trigger' || (type === 'context_compaction' && !sealed);
}
