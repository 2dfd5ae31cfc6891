import { someText } from '../../base/json.ts';
import * as z from '../../base/zod.ts';
import { anyObject, readRequest } from './api.ts';
import { Conversation, type Drop, imagePart, type Part, Tools, textPart } from './chat.ts';

/* A request to OpenAI's Responses, as Codex sends it. */

const toolSchema = z.object({
  type: z.string(),
  name: someText,
  description: someText,
  parameters: anyObject,
  format: z.nullish(z.object({ definition: someText })),
});
const toolsSchema = z.nullish(z.array(z.extend(toolSchema, { tools: z.nullish(z.array(toolSchema)) })));
const partSchema = z.object({ type: z.string(), text: someText, image_url: someText });
const asParts = z.pipe(
  z.string(),
  z.transform((text) => [{ type: 'input_text', text }]),
);
const contentSchema: z.ZodMiniType<z.infer<typeof partSchema>[]> = z.catch(z.union([z.array(partSchema), asParts]), []);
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
  model: z.string(),
  instructions: someText,
  input: z.pipe(
    z.transform((input) => (typeof input === 'string' ? [{ role: 'user', content: input }] : input)),
    z.array(itemSchema),
  ),
  tools: toolsSchema,
  tool_choice: z.nullish(z.union([z.string(), z.object({ name: someText })])),
  parallel_tool_calls: z.optional(z.boolean()),
  max_output_tokens: z.nullish(z.number()),
  temperature: z.nullish(z.number()),
  stream: z.optional(z.boolean()),
  reasoning: anyObject,
  text: z.nullish(z.object({ format: z.nullish(z.object({ name: someText, schema: anyObject })) })),
});

export type Request = z.infer<typeof requestSchema>;
export type Origin = { type: string; name: string; namespace?: string };

/** Starts what a compaction item holds when the summary is ours, and not the vendor's cipher. */
export const SUMMARY = 'agor-sandbox-summary:';

export function readResponsesRequest(body: unknown): Request {
  return readRequest(requestSchema, body);
}

function fullName(name = '', namespace?: string): string {
  return namespace && namespace !== 'functions' ? `${namespace.replace(/_+$/, '')}__${name.replace(/^_+/, '')}` : name;
}

function partsOf(content: z.infer<typeof contentSchema>, drop: Drop): Part[] {
  return content.flatMap(({ type, text, image_url: url }) => {
    if (url) return imagePart(url);
    if (type.endsWith('text')) return textPart(text ?? '');
    drop(`content of type ${JSON.stringify(type)}`);
    return [];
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

export function toChat(request: Request, drop: Drop) {
  const [conversation, tools] = [new Conversation(), new Tools<Origin>()];
  addTools(tools, request.tools, drop);
  if (request.reasoning) drop('a setting for reasoning');
  conversation.system(request.instructions ?? '');
  for (const item of request.input) {
    const { type = 'message', role, call_id: id = '', encrypted_content: sealed } = item;
    const call = (name: string, input: unknown) =>
      conversation.assistant(
        [],
        [{ id, name: tools.nameFor(name), arguments: typeof input === 'string' ? input : JSON.stringify(input ?? {}) }],
      );
    addTools(tools, item.tools, drop);
    if (type === 'message' && (role === 'user' || role === 'assistant'))
      conversation[role](partsOf(item.content, drop));
    else if (type === 'message') conversation.system(item.content.map(({ text }) => text).join('\n\n'));
    else if (type === 'function_call') call(fullName(item.name, item.namespace), item.arguments);
    else if (type === 'custom_tool_call') call(fullName(item.name, item.namespace), { input: item.input });
    else if (type === 'tool_search_call') call('tool_search', item.arguments);
    else if (type === 'tool_search_output')
      conversation.result(id, [
        textPart(`Tools found, which can be called now: ${JSON.stringify(namesIn(item.tools))}`),
      ]);
    else if (type.endsWith('_call_output')) conversation.result(id, partsOf(item.output, drop));
    else if (sealed?.startsWith(SUMMARY))
      conversation.user([textPart(`A summary of the conversation so far:\n${sealed.slice(SUMMARY.length)}`)]);
    else if (!item.tools && !asksToCompact(item)) drop(`an item of type ${JSON.stringify(type)}`);
  }
  const { tool_choice: choice, max_output_tokens: most, temperature } = request;
  const chosen =
    typeof choice === 'object' && choice
      ? { type: 'function', function: { name: tools.nameFor(choice.name ?? '') } }
      : (choice ?? undefined);
  const { name = 'answer', schema } = request.text?.format ?? {};
  const options = {
    max_tokens: most ?? undefined,
    temperature: temperature ?? undefined,
    response_format: schema && { type: 'json_schema', json_schema: { name, schema } },
  };
  return { conversation, tools, options, toolFields: tools.fields(chosen, request.parallel_tool_calls) };
}

function namesIn(listed: Request['tools']): string[] {
  return (listed ?? []).flatMap(({ name, tools }) => tools?.map((tool) => fullName(tool.name, name)) ?? name ?? []);
}

export function asksToCompact({ type, encrypted_content: sealed }: Request['input'][number]): boolean {
  return type === 'compaction_trigger' || (type === 'context_compaction' && !sealed);
}
