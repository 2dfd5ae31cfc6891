import { randomUUID } from 'node:crypto';
import type { Failure } from '../base/failure.ts';
import { request } from '../base/http.ts';
import { field, textField } from '../base/json.ts';
import { print } from '../base/output.ts';
import { awaitsResultLine } from './commands.ts';
import { askDaemon, lookUp } from './daemon.ts';
import { type Payload, param } from './payload.ts';

const CODES: Record<number, string> = { 2: 'SETTINGS', 3: 'SETUP', 4: 'BAD_INPUT', 5: 'REFUSED' };
const ENDED = ['completed', 'failed', 'stopped', 'stopping', 'timed_out'];

/** Adds a message to a prompt's conversation. The UI does not show a task's own error text. */
export async function tellUser(payload: Payload, text: string): Promise<void> {
  const { sessionId, taskId } = payload.params;
  if (sessionId === undefined) return;
  const count = await askDaemon(payload, `/messages?session_id=${encodeURIComponent(sessionId)}&$limit=0`);
  const body = {
    message_id: randomUUID(),
    session_id: sessionId,
    task_id: taskId,
    type: 'system',
    role: 'assistant',
    index: field(count?.body, 'total') ?? 0,
    timestamp: new Date().toISOString(),
    content_preview: text.slice(0, 200),
    content: text,
    metadata: { is_meta: true },
  };
  if (count) await askDaemon(payload, '/messages', { method: 'POST', body });
}

async function failTask(payload: Payload, text: string): Promise<void> {
  const { taskId } = payload.params;
  if (taskId === undefined || ENDED.includes(textField(await lookUp(payload, 'tasks', taskId), 'status') ?? '')) return;
  await tellUser(payload, text);
  const body = { status: 'failed', error_message: text, completed_at: new Date().toISOString() };
  await askDaemon(payload, `/tasks/${encodeURIComponent(taskId)}`, { method: 'PATCH', body });
}

/** Old Agor learns how adding a repository or a branch went only from its row, which the executor updates. */
async function failRow(payload: Payload, text: string): Promise<void> {
  const rows: Record<string, [string, string | undefined, object]> = {
    'git.clone': [
      'repos',
      param(payload, 'repoId'),
      { clone_status: 'failed', clone_error: { exit_code: 1, category: 'unknown', message: text } },
    ],
    'git.branch.add': ['branches', param(payload, 'branchId'), { filesystem_status: 'failed', error_message: text }],
  };
  const [service, id, body] = Object.hasOwn(rows, payload.command) ? (rows[payload.command] ?? []) : [];
  if (id !== undefined) await askDaemon(payload, `/${service}/${encodeURIComponent(id)}`, { method: 'PATCH', body });
}

/** Gets a failure to whoever waits for this command. Left alone, Agor shows an exit code or waits out its time limit. */
export async function reportFailure(payload: Payload, exitCode: Failure['exitCode'], message: string): Promise<void> {
  const text = `agor-sandbox: ${message}`;
  const result = { success: false, error: { code: `AGOR_SANDBOX_${CODES[exitCode] ?? 'FAILED'}`, message: text } };
  if (payload.executorResponse) {
    const { url, token, requestId } = payload.executorResponse;
    const headers = {
      'content-type': 'application/x-ndjson',
      'x-agor-executor-response-protocol': 'executor-response-v1',
    };
    const body = `${JSON.stringify({ v: 1, requestId, type: 'final', seq: 0, result })}\n`;
    await request(url, { method: 'POST', token, headers, body, timeoutMs: 3000 }).catch(() => {});
  } else if (payload.command === 'prompt') {
    await failTask(payload, text);
  } else if (awaitsResultLine(payload)) {
    print(`AGOR_EXECUTOR_RESULT ${JSON.stringify(result)}`);
  } else {
    await failRow(payload, text);
  }
}
