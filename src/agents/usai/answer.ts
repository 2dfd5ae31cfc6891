import * as z from 'zod/mini';
import { KIB, MIB } from '../../base/files.ts';
import { isMapping, parseJson, someText } from '../../base/json.ts';
import { maskText } from '../../gate/opened/mask.ts';
import type { Share } from './budget.ts';
import { CallError, errorFromUsai, isError } from './call-error.ts';
import { type ChatRequest, type Drop, estimateTokens } from './chat.ts';
import { eventsIn, type StreamEvent } from './events.ts';
import { type MadeCall, pieceSchema, ToolCalls } from './tool-calls.ts';

export interface Completion {
  text: string;
  calls: MadeCall[];
  /** Set if the model did not end the answer itself. */
  cut?: 'length' | 'content_filter';
  usage: { input: number; cached: number; output: number };
}

export interface Listener {
  /** The model has begun to answer. Until then, an error can still be a status. */
  onStart(): void;
  onText(text: string): void;
  /** USAi is still at work, on something that is passed on only once it is whole. */
  onProgress(): void;
}

export interface Reading {
  request: ChatRequest;
  key: string;
  share: Share;
  drop: Drop;
  listener?: Listener;
}

/** The longest answer of a model, 128,000 tokens in as many pieces, takes under 5 MiB. */
const LARGEST_ANSWER = 8 * MIB;
const BYTES_PER_PIECE = 32;
const CUTS = new Map<string, Completion['cut']>([
  ['length', 'length'],
  ['max_tokens', 'length'],
  ['content_filter', 'content_filter'],
]);

const count = z.catch(z.optional(z.number()), undefined);
const partSchema = z.object({ type: someText, text: someText, refusal: someText });
const deltaSchema = z.object({
  content: z.nullish(z.union([z.string(), z.array(partSchema)])),
  refusal: someText,
  reasoning_content: someText,
  tool_calls: z.nullish(z.array(pieceSchema)),
});
const choiceSchema = z.object({
  delta: z.nullish(deltaSchema),
  /** In an answer that is not streamed. */
  message: z.nullish(deltaSchema),
  finish_reason: someText,
  error: z.optional(z.unknown()),
});
const usageSchema = z.object({
  prompt_tokens: count,
  completion_tokens: count,
  prompt_tokens_details: z.nullish(z.object({ cached_tokens: count })),
});
const chunkSchema = z.object({ choices: z.nullish(z.array(choiceSchema)), usage: z.nullish(usageSchema) });

type Delta = z.infer<typeof deltaSchema>;
type Chunk = z.infer<typeof chunkSchema>;

/** What is not meant as JSON is a keep-alive, and gives an empty chunk. */
function chunkOf({ type, data }: StreamEvent, key: string): Chunk {
  const message = parseJson(data);
  if (type === 'error' || (isMapping(message) && isError(message))) throw errorFromUsai(message ?? data, key);
  if (!data.trimStart().startsWith('{')) return {};
  const chunk = chunkSchema.safeParse(message).data;
  if (!chunk) throw new CallError(502, "USAi's answer broke off at a piece that cannot be read.");
  return chunk;
}

function textOf({ content, refusal = '' }: Delta, drop: Drop): string {
  if (!Array.isArray(content)) return content || refusal;
  let text = '';
  for (const { type = 'text', ...part } of content) {
    if (type === 'text' || type === 'refusal') text += part.text ?? part.refusal ?? '';
    else drop(`an answer's part of type ${JSON.stringify(type)}`);
  }
  return text;
}

/** An answer, as far as it has come. */
class Answer {
  readonly #reading: Reading;
  readonly #calls = new ToolCalls();
  #text = '';
  #reason?: string;
  #usage?: Chunk['usage'];
  #size = 0;
  #hasBegun = false;

  constructor(reading: Reading) {
    this.#reading = reading;
  }

  get hasEnded(): boolean {
    return this.#reason !== undefined;
  }

  hold(bytes: number): void {
    this.#size += bytes;
    if (this.#size > LARGEST_ANSWER) {
      throw new CallError(502, `USAi's answer is larger than ${LARGEST_ANSWER / MIB} MiB.`);
    }
    this.#reading.share.take(bytes);
  }

  add({ choices, usage }: Chunk): void {
    const { key, listener } = this.#reading;
    const choice = choices?.[0];
    this.#usage = usage ?? this.#usage;
    if (!choice) {
      if (this.#hasBegun) listener?.onProgress();
      return;
    }
    const reason = choice.finish_reason?.toLowerCase();
    if (choice.error) throw errorFromUsai(choice.error, key);
    if (reason && /error|malformed/.test(reason)) throw errorFromUsai(`the model ended with "${reason}".`, key);
    if (!this.#hasBegun) listener?.onStart();
    this.#hasBegun = true;
    this.#reason = reason ?? this.#reason;
    this.#addDelta(choice.delta ?? choice.message ?? {});
  }

  finish(): Completion {
    const { request } = this.#reading;
    const text = this.#text;
    const cut = CUTS.get(this.#reason ?? '');
    const calls = this.#calls.finish(request.tools ?? [], cut !== undefined);
    if (calls.length === 0 && this.#reason === 'tool_calls') {
      throw new CallError(502, 'USAi announced a tool call, and sent none.');
    }
    if (calls.length === 0 && text === '' && !this.hasEnded) throw new CallError(502, "USAi's answer is empty.");
    const usage = {
      input: this.#usage?.prompt_tokens ?? estimateTokens(request),
      cached: this.#usage?.prompt_tokens_details?.cached_tokens ?? 0,
      output: this.#usage?.completion_tokens ?? estimateTokens([text, calls]),
    };
    return { text, calls, cut, usage };
  }

  #addDelta(delta: Partial<Delta>): void {
    const { key, drop, listener } = this.#reading;
    if (delta.reasoning_content) drop("the model's reasoning");
    for (const piece of delta.tool_calls ?? []) this.hold(this.#calls.add(piece) + BYTES_PER_PIECE);
    const text = maskText(textOf(delta, drop), [key]);
    if (text === '') {
      listener?.onProgress();
      return;
    }
    this.hold(text.length + BYTES_PER_PIECE);
    this.#text += text;
    listener?.onText(text);
  }
}

/** Reads the body of an answer of status 200, up to `[DONE]`. It gives the whole answer, or throws. */
export async function readAnswer(body: AsyncIterable<string>, reading: Reading): Promise<Completion> {
  const answer = new Answer(reading);
  let stray = '';
  for await (const event of eventsIn(body, (bytes) => answer.hold(bytes))) {
    if (event.data.trim() === '[DONE]') return answer.finish();
    if (event.type === 'stray' && stray.length < KIB) stray += ` ${event.data}`;
    answer.add(chunkOf(event, reading.key));
  }
  if (answer.hasEnded) return answer.finish();
  if (stray) throw errorFromUsai(`its answer broke off, with the words:${stray}`, reading.key);
  throw new CallError(502, "USAi's answer broke off.");
}
