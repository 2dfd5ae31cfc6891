import { once } from 'node:events';
import { type Agent, type IncomingMessage, request } from 'node:http';
import { createParser } from 'eventsource-parser';
import { KIB, MIB } from '../../base/files.ts';
import { randomHex } from '../../base/ids.ts';
import { parseJson, someText } from '../../base/json.ts';
import * as z from '../../base/zod.ts';
import type { Gate } from '../gate.ts';
import { maskText } from '../opened/mask.ts';
import type { UsaiPlan } from '../rules.ts';
import { readValue } from '../secrets.ts';
import { type Drop, estimateTokens, type ToolCall } from './chat.ts';
import { sameFamily, usaiModels } from './models.ts';

export interface Upstream extends UsaiPlan {
  gate: Gate;
  agent: Agent;
  stateDir: string;
}

/** Why a call failed, in the terms that a tool acts on. */
export class CallError extends Error {
  readonly status: number;
  readonly retryAfter?: string;

  constructor(status: number, message: string, retryAfter?: string) {
    super(message);
    this.status = status;
    this.retryAfter = retryAfter;
  }

  get isContextFull(): boolean {
    const says =
      /context.?(length|window)|(prompt|input) is too long|too many (input )?tokens|input token count.*exceeds/i.test(
        this.message,
      );
    return this.status === 413 || (says && this.status !== 429);
  }
}

export interface Completion {
  text: string;
  calls: ToolCall[];
  /** As chat completions name it. */
  finish: string;
  usage: { input: number; cached: number; output: number };
}

export interface Listener {
  /** USAi has taken the call. */
  onStart(): void;
  onText(text: string): void;
  /** Something that is passed on only once it is whole has grown. */
  onProgress(): void;
  drop: Drop;
}

const LARGEST_ANSWER = 32 * MIB;
const count = z.catch(z.optional(z.number()), undefined);
const callDelta = z.object({
  index: count,
  id: someText,
  function: z.nullish(z.object({ name: someText, arguments: someText })),
});
const errorSchema = z.union([z.string(), z.object({ message: someText, code: z.optional(z.unknown()) })]);
const chunkSchema = z.object({
  choices: z.nullish(
    z.array(
      z.object({
        delta: z.nullish(
          z.object({
            content: someText,
            refusal: someText,
            reasoning_content: someText,
            tool_calls: z.nullish(z.array(callDelta)),
          }),
        ),
        finish_reason: someText,
      }),
    ),
  ),
  usage: z.nullish(
    z.object({
      prompt_tokens: count,
      completion_tokens: count,
      prompt_tokens_details: z.nullish(z.object({ cached_tokens: count })),
    }),
  ),
  error: z.nullish(errorSchema),
});

function wordsOf(error: z.infer<typeof errorSchema>): string {
  return typeof error === 'string'
    ? error
    : `${error.message ?? 'no reason given'}${error.code ? ` (${error.code})` : ''}`;
}

async function failureOf(answer: IncomingMessage, key: string): Promise<CallError> {
  let body = '';
  for await (const chunk of answer) body = (body + chunk).slice(0, 16 * KIB);
  const error = z.object({ error: errorSchema }).safeParse(parseJson(body)).data?.error;
  const said = maskText(error ? wordsOf(error) : body, [key]).slice(0, 1000);
  return new CallError(
    answer.statusCode ?? 502,
    `USAi answered ${answer.statusCode}: ${said}`,
    answer.headers['retry-after'],
  );
}

async function readStream(answer: IncomingMessage, listener: Listener, key: string, sent: object): Promise<Completion> {
  const calls = new Map<number | string, ToolCall>();
  let [text, finish, size] = ['', '', 0];
  let usage: z.infer<typeof chunkSchema>['usage'];
  const take = ({ choices, usage: counted, error }: z.infer<typeof chunkSchema>) => {
    if (error)
      throw new CallError(
        Number(typeof error === 'object' && error.code) === 429 ? 429 : 502,
        `USAi failed: ${maskText(wordsOf(error), [key])}`,
      );
    const { delta, finish_reason: reason } = choices?.[0] ?? {};
    const said = maskText(delta?.content ?? delta?.refusal ?? '', [key]);
    if (said) listener.onText(said);
    else listener.onProgress();
    if (delta?.reasoning_content) listener.drop("the model's reasoning");
    for (const { index, id, function: part } of delta?.tool_calls ?? []) {
      const place = index ?? id ?? [...calls.keys()].at(-1) ?? 0;
      const call = calls.get(place) ?? { id: id ?? `call_${randomHex(24)}`, name: '', arguments: '' };
      calls.set(place, {
        id: call.id,
        name: call.name || (part?.name ?? ''),
        arguments: call.arguments + (part?.arguments ?? ''),
      });
    }
    [text, finish, usage] = [text + said, reason ?? finish, counted ?? usage];
  };
  const parser = createParser({ onEvent: ({ data }) => data === '[DONE]' || take(chunkSchema.parse(parseJson(data))) });
  for await (const chunk of answer.setEncoding('utf8')) {
    size += chunk.length;
    if (size > LARGEST_ANSWER) throw new CallError(502, "USAi's answer is larger than 32 MiB.");
    parser.feed(chunk);
  }
  if (finish === '') throw new CallError(502, "USAi's answer broke off.");
  const made = [...calls.values()].map((call) => ({ ...call, arguments: call.arguments || '{}' }));
  const [input, output] = [
    usage?.prompt_tokens ?? estimateTokens(sent),
    usage?.completion_tokens ?? estimateTokens([text, made]),
  ];
  return {
    text,
    calls: made,
    finish,
    usage: { input, cached: usage?.prompt_tokens_details?.cached_tokens ?? 0, output },
  };
}

/** One streamed call to USAi's chat completions. `signal` cancels it. */
export async function complete(
  upstream: Upstream,
  asked: string,
  fields: object,
  listener: Listener,
  signal: AbortSignal,
): Promise<Completion> {
  const { url, agent, gate } = upstream;
  const key = readValue(upstream.key);
  const sent = {
    model: upstream.model ?? (await chooseModel(upstream, key, asked)),
    ...fields,
    stream: true,
    stream_options: { include_usage: true },
  };
  const { host, pathname } = new URL(`${url}/chat/completions`);
  const headers = {
    host,
    authorization: `Bearer ${key}`,
    'content-type': 'application/json',
    accept: 'text/event-stream',
  };
  const outgoing = request({ method: 'POST', path: pathname, headers, agent, signal }).on('error', () => {});
  const [answer] = (await once(outgoing.end(JSON.stringify(sent)), 'response')) as [IncomingMessage];
  if (answer.statusCode === 401) gate.report({ refusedKey: 'USAI_API_KEY', host });
  if (answer.statusCode !== 200) throw await failureOf(answer, key);
  listener.onStart();
  return readStream(answer, listener, key, sent);
}

async function chooseModel({ url, stateDir, gate }: Upstream, key: string, asked: string): Promise<string> {
  const listed = await usaiModels({ usaiUrl: url, stateDir }, key, (message) => gate.sayOnce(message));
  // With no list, USAi's own answer to the call says what is wrong, such as the key.
  const chosen = listed.length > 0 ? sameFamily(asked, listed) : asked;
  if (chosen) return chosen;
  throw new CallError(
    400,
    `USAi has no model of the family of ${asked}. It has: ${listed.join(', ')}. Choose one with --usai-model.`,
  );
}
