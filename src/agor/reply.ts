import { randomUUID } from 'node:crypto';
import type { Failure } from '../base/failure.ts';
import { print } from '../base/output.ts';
import * as z from '../base/zod.ts';
import { request } from '../gate/request.ts';
import { askDaemon, lookUp } from './daemon.ts';
import type { Task } from './task.ts';
import { upkeepParams } from './upkeep.ts';

const CODES: Record<number, string> = { 2: 'SETTINGS', 3: 'SETUP', 4: 'BAD_INPUT', 5: 'REFUSED' };
const ENDED = ['completed', 'failed', 'stopped', 'stopping', 'timed_out'];

/** Commands that old Agor does not wait for. For any other it reads a result line from stdout. */
const UNAWAITED = /^(prompt|zellij\..*|git\.clone|git\.branch\..*|unix\..*)$/;

/** Adds a message to a prompt's conversation. The UI does not show a task's own error text. */
export async function tellUser(task: Task, text: string): Promise<void> {
  const { sessionId, id: taskId } = task;
  if (sessionId === undefined) return;
  const count = await askDaemon(task, `/messages?session_id=${encodeURIComponent(sessionId)}&$limit=0`);
  const body = {
    message_id: randomUUID(),
    session_id: sessionId,
    task_id: taskId,
    type: 'system',
    role: 'assistant',
    index: z.object({ total: z.number() }).safeParse(count?.body).data?.total ?? 0,
    timestamp: new Date().toISOString(),
    content_preview: text.slice(0, 200),
    content: text,
    metadata: { is_meta: true },
  };
  if (count) await askDaemon(task, '/messages', { method: 'POST', body });
}

async function failTask(task: Task, text: string): Promise<void> {
  const { id: taskId } = task;
  if (taskId === undefined || ENDED.includes((await lookUp(task, 'tasks', taskId)).status ?? '')) return;
  await tellUser(task, text);
  const body = { status: 'failed', error_message: text, completed_at: new Date().toISOString() };
  await askDaemon(task, `/tasks/${encodeURIComponent(taskId)}`, { method: 'PATCH', body });
}

/** Old Agor learns how adding a repository or a branch went only from its row, which the executor updates. */
async function failRow(task: Task, text: string): Promise<void> {
  const { repoId, branchId } = upkeepParams(task);
  const rows: Record<string, [string, string | undefined, object]> = {
    'git.clone': [
      'repos',
      repoId,
      { clone_status: 'failed', clone_error: { exit_code: 1, category: 'unknown', message: text } },
    ],
    'git.branch.add': ['branches', branchId, { filesystem_status: 'failed', error_message: text }],
  };
  const [service, id, body] = Object.hasOwn(rows, task.command) ? (rows[task.command] ?? []) : [];
  if (id !== undefined) await askDaemon(task, `/${service}/${encodeURIComponent(id)}`, { method: 'PATCH', body });
}

/** Gets a failure to whoever waits for this command. Left alone, Agor shows an exit code or waits out its time limit. */
export async function reportFailure(task: Task, exitCode: Failure['exitCode'], message: string): Promise<void> {
  const text = `agor-sandbox: ${message}`;
  const result = { success: false, error: { code: `AGOR_SANDBOX_${CODES[exitCode] ?? 'FAILED'}`, message: text } };
  if (task.response) {
    const { url, token, requestId } = task.response;
    const headers = {
      'content-type': 'application/x-ndjson',
      'x-agor-executor-response-protocol': 'executor-response-v1',
    };
    const body = `${JSON.stringify({ v: 1, requestId, type: 'final', seq: 0, result })}\n`;
    await request(url, { method: 'POST', token, headers, body, timeoutMs: 3000 }).catch(() => {});
  } else if (task.command === 'prompt') {
    await failTask(task, text);
  } else if (!task.isNewAgor && !UNAWAITED.test(task.command)) {
    print(`AGOR_EXECUTOR_RESULT ${JSON.stringify(result)}`);
  } else {
    await failRow(task, text);
  }
}
