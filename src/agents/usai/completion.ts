import { once } from 'node:events';
import { type Agent, request as httpRequest, type IncomingMessage } from 'node:http';
import { Readable } from 'node:stream';
import { errorText } from '../../base/failure.ts';
import { KIB } from '../../base/files.ts';
import { parseJson } from '../../base/json.ts';
import type { Gate } from '../../gate/gate.ts';
import type { UsaiPlan } from '../../model/rules.ts';
import { readValue } from '../../model/secrets.ts';
import { passOver } from '../../protocol/debug.ts';
import { type Completion, type Listener, readAnswer } from './answer.ts';
import type { Share } from './budget.ts';
import { CallError, errorFromUsai } from './call-error.ts';
import type { ChatRequest, Drop } from './chat.ts';
import { encode } from './encode.ts';
import { chatModels, isSameModel, isSmallModel, limitsOf, nearestModel } from './model-names.ts';
import { usaiModels } from './models.ts';

export interface Upstream extends UsaiPlan {
  gate: Pick<Gate, 'advise' | 'report' | 'sayOnce'>;
  agent: Agent;
  stateDir: string;
}

/** The guest's side of a call. */
export interface Caller {
  share: Share;
  /** Aborted when the caller has left. */
  signal: AbortSignal;
  /** Resolves when the caller is ready for more of the answer. */
  ready(): Promise<unknown>;
  drop: Drop;
  advise(advice: string): void;
}

const LARGEST_ERROR = 16 * KIB;

async function chooseModel(upstream: Upstream, caller: Caller, key: string, request: ChatRequest): Promise<string> {
  const { url, stateDir, gate } = upstream;
  const asked = request.model;
  const say = (message: string) => gate.sayOnce(message);
  if (upstream.model) {
    if (!isSameModel(asked, upstream.model)) say(`${upstream.model} answers in place of ${asked}, by --usai-model.`);
    return upstream.model;
  }
  const listed = await usaiModels({ usaiUrl: url, stateDir }, key, say);
  // With no list, USAi's own answer to the call says what is wrong, such as the key.
  if (listed.length === 0) return asked;
  const chosen = nearestModel(asked, listed);
  const offer = `It has: ${chatModels(listed).join(', ')}.`;
  if (!chosen) {
    throw new CallError(400, `USAi has no model of the family of ${asked}. ${offer} Choose one with --usai-model.`);
  }
  if (isSameModel(asked, chosen)) return chosen;
  const news = `USAi does not have ${asked}, so ${chosen} answers in its place. ${offer}`;
  // A tool picks a small model by itself for errands such as a title, and its user can do nothing about that.
  if (isSmallModel(asked) && !request.tools) say(news);
  else caller.advise(news);
  return chosen;
}

async function post({ url, agent }: Upstream, key: string, body: object, signal: AbortSignal) {
  const { host, pathname } = new URL(`${url}/chat/completions`);
  let length = 0;
  for (const piece of encode(body)) length += Buffer.byteLength(piece);
  const headers = {
    host,
    authorization: `Bearer ${key}`,
    'content-type': 'application/json',
    'content-length': length,
    accept: 'text/event-stream',
  };
  const outgoing = httpRequest({ method: 'POST', path: pathname, headers, agent, signal });
  // Before the answer an error rejects the wait below, and after that it shows in the answer.
  outgoing.on('error', passOver('a call to USAi'));
  Readable.from(encode(body), { objectMode: false }).pipe(outgoing);
  const [answer] = (await once(outgoing, 'response')) as [IncomingMessage];
  return answer.setEncoding('utf8');
}

async function failureOf(answer: IncomingMessage, key: string): Promise<CallError> {
  let body = '';
  for await (const text of answer) {
    body += text;
    if (body.length > LARGEST_ERROR) break;
  }
  const { statusCode = 0, headers } = answer;
  return errorFromUsai(parseJson(body) ?? body, key, statusCode >= 400 ? statusCode : 502, headers['retry-after']);
}

/** Reads no faster than the caller does, or what it leaves unread would pile up here. */
async function* paced(answer: IncomingMessage, caller: Caller): AsyncGenerator<string> {
  try {
    for await (const text of answer.iterator({ destroyOnReturn: false })) {
      yield text;
      await caller.ready();
    }
  } catch (error) {
    throw new CallError(502, `USAi's answer broke off (${errorText(error)}).`);
  }
}

/** One streamed call to USAi's chat completions. */
export async function complete(
  upstream: Upstream,
  caller: Caller,
  request: ChatRequest,
  listener?: Listener,
): Promise<Completion> {
  const key = readValue(upstream.key);
  const model = await chooseModel(upstream, caller, key, request);
  const most = request.max_completion_tokens;
  const body = {
    ...request,
    model,
    max_completion_tokens: most && Math.min(most, limitsOf(model).output),
    stream: true,
    stream_options: { include_usage: true },
  };
  const answer = await post(upstream, key, body, caller.signal);
  try {
    if (answer.statusCode !== 200) throw await failureOf(answer, key);
    const { share, drop } = caller;
    const completion = await readAnswer(paced(answer, caller), { request, key, share, drop, listener });
    // Reading on to the end frees the connection for the next call. If there is no end, the signal closes it.
    answer.resume();
    return completion;
  } catch (error) {
    answer.destroy();
    if (error instanceof CallError && error.status === 401) {
      upstream.gate.report({ refusedKey: 'USAI_API_KEY', host: new URL(upstream.url).host });
    }
    throw error;
  }
}
