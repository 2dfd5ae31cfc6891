import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import * as z from 'zod/mini';
import { someText } from '../base/json.ts';
import type { Answer, Approver } from '../gate/approvals.ts';
import { askDaemon, lookUp } from './daemon.ts';
import { OUR_NAME } from './filter/fields.ts';
import { tellUser } from './reply.ts';
import type { Task } from './task.ts';
import type { Turn } from './turn.ts';

/*
 * Asks by Agor's own permission prompt. The daemon writes the answer into the prompt's message, and the filter lets a
 * guest neither change that message nor make one like it.
 */

const POLL_MS = 400;

const messageSchema = z.object({ content: z.object({ status: someText, scope: someText }) });

async function readAnswer(task: Task, path: string): Promise<Answer | undefined> {
  const { status, scope = 'once' } = messageSchema.safeParse((await askDaemon(task, path))?.body).data?.content ?? {};
  if (status === 'approved') return scope === 'once' ? 'once' : 'remember';
  return status === 'denied' ? 'no' : undefined;
}

/** The board marks a session that waits. A status that somebody else has set meanwhile stays. */
async function moveStatus(task: Task, from: string, status: string): Promise<void> {
  for (const [service, id = ''] of [
    ['tasks', task.id],
    ['sessions', task.sessionId],
  ] as const) {
    if ((await lookUp(task, service, id)).status !== from) return;
    await askDaemon(task, `/${service}/${encodeURIComponent(id)}`, { method: 'PATCH', body: { status } });
  }
}

/** Without the filter a guest could answer for itself, so there nobody is asked. */
export function promptsFor({ task, settings: { ask, daemonAccess } }: Turn): PermissionPrompts | undefined {
  return task.command === 'prompt' && ask.length > 0 && daemonAccess !== 'open'
    ? new PermissionPrompts(task)
    : undefined;
}

export class PermissionPrompts {
  readonly #task: Task;
  readonly #ended = new AbortController();
  readonly #open = new Set<Promise<unknown>>();
  #waiting = 0;
  #moves = Promise.resolve();

  constructor(task: Task) {
    this.#task = task;
  }

  readonly approver: Approver = (hosts, signal) => {
    const asking = this.#ask(hosts, AbortSignal.any([signal, this.#ended.signal]));
    this.#open.add(asking);
    return asking;
  };

  /** Takes back what is still open. It comes before the task's end is reported, so that no status changes after that. */
  async end(): Promise<void> {
    this.#ended.abort();
    await Promise.allSettled(this.#open);
  }

  #count(change: 1 | -1): Promise<void> {
    this.#waiting += change;
    const [from, to] = this.#waiting > 0 ? ['running', 'awaiting_permission'] : ['awaiting_permission', 'running'];
    this.#moves = this.#moves.then(() => moveStatus(this.#task, from, to));
    return this.#moves;
  }

  async #ask(hosts: string[], signal: AbortSignal): Promise<Answer | undefined> {
    const task = this.#task;
    const id = randomUUID();
    const path = `/messages/${id}`;
    const content = {
      request_id: `${OUR_NAME}-${id}`,
      task_id: task.id,
      tool_name: `${OUR_NAME}: network access`,
      tool_input: {
        host: hosts.join(', '),
        note: 'Once lasts until this prompt ends. Remember opens it for everybody in this repository, whichever place you choose.',
      },
      status: 'pending',
    };
    const message = { message_id: id, type: 'permission_request', content, metadata: undefined };
    if (signal.aborted || !(await tellUser(task, `Permission required: connect to ${hosts[0]}`, message)))
      return undefined;
    await this.#count(1);
    let answer = await readAnswer(task, path);
    while (!answer && !signal.aborted) {
      await sleep(POLL_MS);
      answer = await readAnswer(task, path);
    }
    if (!answer)
      await askDaemon(task, path, { method: 'PATCH', body: { content: { ...content, status: 'timed_out' } } });
    await this.#count(-1);
    return answer;
  }
}
