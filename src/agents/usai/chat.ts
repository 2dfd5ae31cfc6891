import { digest } from '../../base/ids.ts';

/* A request for chat completions, as both translations build it. */

export type Part = { type: 'text'; text: string } | { type: 'image_url'; image_url: { url: string } };

export interface ToolCall {
  id: string;
  name: string;
  arguments: string;
}

export interface ChatTool {
  type: 'function';
  function: { name: string; description?: string; parameters: Record<string, unknown> };
}

export interface ChatRequest {
  /** As the tool names it. */
  model: string;
  messages: object[];
  tools?: ChatTool[];
  tool_choice?: unknown;
  parallel_tool_calls?: false;
  max_completion_tokens?: number;
  temperature?: number;
  top_p?: number;
  stop?: string[];
}

interface Message {
  role: 'system' | 'user' | 'assistant' | 'tool';
  parts: Part[];
  calls?: ToolCall[];
  callId?: string;
}

/** Says that something could not be carried over. */
export type Drop = (what: string) => void;

export const textPart = (text: string): Part => ({ type: 'text', text });
export const imagePart = (url: string): Part => ({ type: 'image_url', image_url: { url } });

/** Stands where content could not be carried over, so that the model does not answer as if there had been none. */
export const LEFT_OUT = textPart('(Content that this model cannot read was left out.)');

function textOf(parts: Part[]): string {
  return parts.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n\n');
}

function onWire({ role, parts, calls = [], callId }: Message): object {
  const hasImage = parts.some(({ type }) => type === 'image_url');
  const toolCalls = calls.map(({ id, ...call }) => ({ id, type: 'function', function: call }));
  if (calls.length > 0) return { role, content: textOf(parts) || null, tool_calls: toolCalls };
  return { role, content: hasImage ? parts : textOf(parts) || '(empty)', tool_call_id: callId };
}

/**
 * Builds a conversation that a strict endpoint takes: one system message at the start, and each call followed at once
 * by its result.
 */
export class Conversation {
  readonly #messages: Message[] = [];
  /** What came between a call and its result, and the images of results, which only a user's message can hold. */
  #waiting: Part[] = [];
  #unanswered = new Set<string>();

  /** Later on it joins the message before it, since not every model takes a system message there. */
  system(text: string): void {
    const last = this.#messages.at(-1);
    if (text.trim() === '') return;
    if (!last) this.#messages.push({ role: 'system', parts: [textPart(text)] });
    else if (last.role === 'system') last.parts.push(textPart(text));
    else this.remind(text.startsWith('<system-reminder>') ? text : `<system-reminder>\n${text}\n</system-reminder>`);
  }

  remind(text: string): void {
    const last = this.#messages.at(-1);
    if (last?.role === 'tool') last.parts.push(textPart(text));
    else this.user([textPart(text)]);
  }

  user(parts: Part[]): void {
    this.#waiting.push(...parts.filter((part) => part.type !== 'text' || part.text !== ''));
    if (this.#unanswered.size === 0) this.#settle();
  }

  assistant(parts: Part[], calls: ToolCall[] = []): void {
    if (textOf(parts) === '' && calls.length === 0) return;
    if (this.#messages.at(-1)?.role !== 'assistant' || this.#waiting.length > 0) this.#settle();
    const last = this.#messages.at(-1);
    const message = last?.role === 'assistant' ? last : { role: 'assistant' as const, parts: [], calls: [] };
    if (message !== last) this.#messages.push(message);
    message.parts.push(...parts);
    message.calls?.push(...calls);
    for (const { id } of calls) this.#unanswered.add(id);
  }

  result(callId: string, parts: Part[]): void {
    if (!this.#unanswered.delete(callId)) {
      this.user([textPart('The result of an earlier tool call:'), ...parts]);
      return;
    }
    const images = parts.filter(({ type }) => type === 'image_url');
    const note = images.length > 0 ? [textPart('The image follows in the next message.')] : [];
    this.#messages.push({ role: 'tool', callId, parts: [...parts.filter(({ type }) => type === 'text'), ...note] });
    this.user(images);
  }

  /** USAi has no `response_format`, so the model is asked in words. */
  askForJson(schema: object | undefined): void {
    const shape = schema ? ` It must fit this JSON Schema: ${JSON.stringify(schema)}` : '';
    this.system(`Give your final answer as one JSON object, with no other text and no code fence.${shape}`);
  }

  /** The same with its calls and results as text. Claude models refuse earlier calls unless some tool is declared. */
  withoutTools(): Conversation {
    this.#settle();
    const plain = new Conversation();
    for (const { role, parts, calls = [], callId } of this.#messages) {
      const called = calls.map((call) => textPart(`[Tool call ${call.id}: ${call.name} ${call.arguments}]`));
      if (role === 'system') plain.system(textOf(parts));
      else if (role === 'assistant') plain.assistant([...parts, ...called]);
      else if (role === 'tool') plain.user([textPart(`[Result of tool call ${callId}]`), ...parts]);
      else plain.user(parts);
    }
    return plain;
  }

  messages(): object[] {
    this.#settle();
    return this.#messages.map(onWire);
  }

  #settle(): void {
    for (const callId of this.#unanswered)
      this.#messages.push({ role: 'tool', callId, parts: [textPart('The call was interrupted.')] });
    this.#unanswered = new Set();
    const [last, parts] = [this.#messages.at(-1), this.#waiting.splice(0)];
    if (last?.role === 'user') last.parts.push(...parts);
    else if (parts.length > 0) this.#messages.push({ role: 'user', parts });
  }
}

/** The tools of a request, under names that chat completions take, each with what it was called before. */
export class Tools<Origin> {
  readonly #tools = new Map<string, { origin: Origin; onWire: ChatTool }>();

  nameFor(name: string): string {
    return /^[\w-]{1,64}$/.test(name) ? name : `${digest(name).slice(0, 8)}_${name.replace(/[^\w-]/g, '_').slice(-55)}`;
  }

  add(
    name: string,
    description: string | undefined,
    schema: Record<string, unknown> | undefined,
    origin: Origin,
  ): void {
    const parameters = { type: 'object', properties: {}, ...schema };
    this.#tools.set(this.nameFor(name), {
      origin,
      onWire: { type: 'function', function: { name: this.nameFor(name), description, parameters } },
    });
  }

  originOf(name: string): Origin | undefined {
    return this.#tools.get(name)?.origin;
  }

  /** A request's messages and tools. An endpoint refuses an empty list of tools, and a choice without any. */
  fields(conversation: Conversation, choice: unknown, isParallel: boolean | undefined): Omit<ChatRequest, 'model'> {
    const tools = [...this.#tools.values()].map(({ onWire }) => onWire);
    if (tools.length === 0) return { messages: conversation.withoutTools().messages() };
    return {
      messages: conversation.messages(),
      tools,
      tool_choice: choice,
      parallel_tool_calls: isParallel === false ? false : undefined,
    };
  }
}

const CHARACTERS_PER_IMAGE = 6000;

function charactersIn(value: unknown): number {
  if (value === undefined) return 0;
  if (typeof value !== 'object' || value === null) return String(value).length;
  let sum = 0;
  for (const [key, inner] of Object.entries(value)) {
    sum += `"${key}":"",`.length + (key === 'image_url' ? CHARACTERS_PER_IMAGE : charactersIn(inner));
  }
  return sum;
}

/** USAi counts nothing ahead of a call, so this goes by four characters to a token, and a fixed sum for an image. */
export function estimateTokens(value: unknown): number {
  return Math.ceil(charactersIn(value) / 4);
}
