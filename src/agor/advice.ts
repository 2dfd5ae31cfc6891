import * as z from 'zod/mini';
import { someText } from '../base/json.ts';
import { askDaemon, rowsOf } from './daemon.ts';
import type { Task } from './task.ts';

const LOGIN =
  "logins that are kept on the host do not reach the sandbox. Save an API key for this tool in Agor's settings.";

const ERROR_LINE = /(\[Claude stderr\]|\[[\w-]+\] (Execution failed|Fatal error):|Error:).*/;

/** The executor also prints the prompt, and for some tools all that the agent reads. So the words alone prove nothing. */
function complaint(words: RegExp): RegExp {
  return new RegExp(`^(${ERROR_LINE.source})?(${words.source})`);
}

/** What the tools print when the sandbox is the cause, and what to tell the user. */
const ADVICE: [RegExp, string][] = [
  [complaint(/Not logged in/), LOGIN],
  [
    complaint(/No conversation found|Codex thread lost|no rollout found/),
    'this conversation is not in the sandbox\'s agent folder. If it began before agor-sandbox was set up, run "agor-sandbox init --import". Otherwise start a new session.',
  ],
];

/** The executor also prints this when a tool then finds a login of its own. */
const NO_KEY = /Resolved (ANTHROPIC|OPENAI|GEMINI)_API_KEY via daemon \(source: (none|native)\)/;

/** Claude Code gives that as its answer, which the executor does not print, and ends well. */
async function answeredWithoutLogin(task: Task): Promise<boolean> {
  const reply = await askDaemon(task, `/messages?task_id=${encodeURIComponent(task.id ?? '')}&$limit=5`);
  const messages = rowsOf(z.object({ role: someText, content_preview: someText }), reply?.body);
  return messages.some(
    ({ role, content_preview }) => role === 'assistant' && content_preview?.startsWith('Not logged in'),
  );
}

/** What to tell the user of failures in a turn whose cause is the sandbox. */
export async function adviceOnTurn(task: Task, exitCode: number, output: string): Promise<string[]> {
  const isFound = (pattern: RegExp) =>
    output.match(new RegExp(pattern, 'gm'))?.some((words) => !task.prompt.includes(words));
  const lacksLogin = NO_KEY.test(output) && (exitCode !== 0 || (await answeredWithoutLogin(task)));
  return [...ADVICE.flatMap(([pattern, advice]) => (isFound(pattern) ? advice : [])), ...(lacksLogin ? [LOGIN] : [])];
}
