import { randomUUID } from 'node:crypto';
import * as z from 'zod/mini';
import type { Failure } from '../base/failure.ts';
import { print } from '../base/output.ts';
import { request } from '../net/request.ts';
import { passOver } from '../protocol/debug.ts';
import { askDaemon, lookUp } from './daemon.ts';
import type { Task } from './task.ts';
import { upkeepParams } from './upkeep/params.ts';

const CODES: Record<number, string> = { 2: 'SETTINGS', 3: 'SETUP', 4: 'BAD_INPUT', 5: 'REFUSED' };
const ENDED = ['completed', 'failed', 'stopped', 'stopping', 'timed_out'];

/** Commands that old Agor does not wait for. For any other it reads a result line from stdout. */
const UNAWAITED = /^(prompt|zellij\..*|git\.clone|git\.branch\..*|unix\..*)$/;

/** Commands that new Agor starts and forgets, with the service at which it expects their outcome. */
const STEP_SERVICES = new Map([
  ['branch.clean', 'branch-cleanup-steps'],
  ['branch.archive', 'branch-cleanup-steps'],
  ['branch.delete', 'branch-deletion-steps'],
]);

/** Adds a message to a prompt's conversation, and says whether the daemon took it. `fields` make it more than text. */
export async function tellUser(task: Task, text: string, fields: object = {}): Promise<boolean> {
  const { sessionId, id: taskId } = task;
  if (sessionId === undefined) return false;
  const count = await askDaemon(task, `/messages?session_id=${encodeURIComponent(sessionId)}&$limit=0`);
  const body = {
    message_id: randomUUID(),
    session_id: sessionId,
    task_id: taskId,
    type: 'system',
    // With the agent's role it could become a sub-session's answer, and be forwarded to a chat.
    role: 'system',
    index: z.object({ total: z.number() }).safeParse(count?.body).data?.total ?? 0,
    timestamp: new Date().toISOString(),
    content_preview: text.slice(0, 200),
    content: text,
    metadata: { is_meta: true },
    ...fields,
  };
  const reply = count && (await askDaemon(task, '/messages', { method: 'POST', body }));
  return reply !== undefined && reply.status < 300;
}

/** The UI does not show a task's own error text, so it goes into the conversation too. */
async function failTask(task: Task, text: string): Promise<void> {
  const { id: taskId } = task;
  if (taskId === undefined || ENDED.includes((await lookUp(task, 'tasks', taskId)).status ?? '')) return;
  await tellUser(task, text);
  const body = { status: 'failed', error_message: text, completed_at: new Date().toISOString() };
  await askDaemon(task, `/tasks/${encodeURIComponent(taskId)}`, { method: 'PATCH', body });
}

/** Agor learns how adding a repository or a branch went only from its row, which the executor updates. */
async function failRow(task: Task, text: string): Promise<void> {
  const { repoId, branchId, provisioningAttemptId } = upkeepParams(task);
  const patch = (path: string, body: object) => askDaemon(task, path, { method: 'PATCH', body });
  if (task.command === 'git.clone' && repoId !== undefined) {
    const error = { exit_code: 1, category: 'unknown', message: text };
    await patch(`/repos/${encodeURIComponent(repoId)}`, { clone_status: 'failed', clone_error: error });
  } else if (task.command === 'git.branch.add' && branchId !== undefined) {
    const row = { filesystem_status: 'failed', error_message: text, provisioning_attempt_id: provisioningAttemptId };
    await patch(`/branches/${encodeURIComponent(branchId)}`, row);
  }
}

/** The branch stays locked until the command has been claimed and has an outcome. */
async function failSteps(task: Task, service: string): Promise<void> {
  const { branchId, operationId, generation, executionId } = upkeepParams(task);
  const ids = { branch_id: branchId, operation_id: operationId, generation, execution_id: executionId };
  const post = (step: object) => askDaemon(task, `/${service}`, { method: 'POST', body: { ...ids, ...step } });
  const claimed = await post({ action: 'claim' });
  if (claimed === undefined || claimed.status >= 300) return;
  await post({ action: 'failed', ...(task.command === 'branch.delete' && { stage: 'storage' }) });
}

/** Gets a failure to whoever waits for this command. Left alone, Agor shows an exit code or waits out its time limit. */
export async function reportFailure(task: Task, exitCode: Failure['exitCode'], message: string): Promise<void> {
  const text = `agor-sandbox: ${message}`;
  const result = { success: false, error: { code: `AGOR_SANDBOX_${CODES[exitCode] ?? 'FAILED'}`, message: text } };
  const stepService = task.isNewAgor ? STEP_SERVICES.get(task.command) : undefined;
  if (task.response) {
    const { url, token, requestId } = task.response;
    const headers = {
      'content-type': 'application/x-ndjson',
      'x-agor-executor-response-protocol': 'executor-response-v1',
    };
    const body = `${JSON.stringify({ v: 1, requestId, type: 'final', seq: 0, result })}\n`;
    await request(url, { method: 'POST', token, headers, body, timeoutMs: 3000 }).catch(
      passOver('reporting a failure to Agor'),
    );
  } else if (task.command === 'prompt') {
    await failTask(task, text);
  } else if (stepService) {
    await failSteps(task, stepService);
  } else if (!task.isNewAgor && !UNAWAITED.test(task.command)) {
    print(`AGOR_EXECUTOR_RESULT ${JSON.stringify(result)}`);
  } else {
    await failRow(task, text);
  }
}
