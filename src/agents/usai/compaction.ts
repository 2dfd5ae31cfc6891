import type { Completion } from './answer.ts';
import type { Exchange } from './api.ts';
import { CallError } from './call-error.ts';
import { textPart } from './chat.ts';
import { asksToCompact, type Item, type Request, SUMMARY, summaryIn, toConversation } from './openai-request.ts';

/* OpenAI compacts a conversation on its own side. Here the model is asked for a summary, which Codex then keeps instead. */

export interface Compaction {
  item: { type: 'compaction'; encrypted_content: string };
  usage: Completion['usage'];
}

const SUMMARISE =
  'Write a summary of this conversation from which you could go on with the work: the goal, what was done and found, and what is left. Answer in text alone.';
const START_IS_CUT = 'The conversation was too long to summarise whole, so its summary leaves out the oldest part.';
const END_IS_CUT = "The summary of the conversation reached the model's limit on output, so its end is missing.";

/** No tool is offered, since a model that has one may go on with the work. Undefined if `input` is too long. */
async function askForSummary(exchange: Exchange, request: Request, input: Item[]): Promise<Completion | undefined> {
  const { conversation } = toConversation({ ...request, input }, exchange);
  conversation.user([textPart(SUMMARISE)]);
  try {
    return await exchange.complete({ model: request.model, messages: conversation.withoutTools().messages() });
  } catch (error) {
    if (error instanceof CallError && error.isContextFull) return undefined;
    throw error;
  }
}

function compactionOf({ text, calls, cut, usage }: Completion, isStartCut: boolean, { advise }: Exchange): Compaction {
  if (text.trim() === '' || calls.length > 0 || cut === 'content_filter') {
    throw new CallError(502, 'the model wrote no summary, so the conversation was not compacted.');
  }
  const gaps: string[] = [];
  if (isStartCut) gaps.push(START_IS_CUT);
  if (cut) gaps.push(END_IS_CUT);
  for (const gap of gaps) advise(gap);
  return { item: { type: 'compaction', encrypted_content: SUMMARY + [text, ...gaps].join('\n\n') }, usage };
}

/** What does not fit is cut from the start, a third at a time. An earlier summary always stays. */
export async function summarise(exchange: Exchange, request: Request): Promise<Compaction> {
  const summaries = request.input.filter((item) => summaryIn(item) !== undefined);
  const others = request.input.filter((item) => summaryIn(item) === undefined && !asksToCompact(item));
  let answer = await askForSummary(exchange, request, request.input);
  let kept = others;
  while (!answer) {
    kept = kept.slice(Math.ceil(kept.length / 3));
    if (kept.length === 0) throw new CallError(413, 'even the last message is too long for the model to summarise.');
    answer = await askForSummary(exchange, request, [...summaries, ...kept]);
  }
  return compactionOf(answer, kept !== others, exchange);
}
