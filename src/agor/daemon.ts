import { setTimeout as sleep } from 'node:timers/promises';
import * as z from 'zod/mini';
import { someText } from '../base/json.ts';
import { type Reply, type RequestOptions, request } from '../net/request.ts';
import type { Task } from './task.ts';

/** Calls the daemon's REST API with the task's own token. Undefined if that cannot be done. */
export async function askDaemon(
  { daemonUrl, token }: Task,
  path: string,
  options: RequestOptions = {},
): Promise<Reply | undefined> {
  if (daemonUrl === undefined || token === undefined) return undefined;
  return request(daemonUrl + path, { timeoutMs: 3000, ...options, token }).catch(() => undefined);
}

const rowSchema = z.object({
  path: someText,
  local_path: someText,
  status: someText,
  health_check_url: someText,
});

/** One row of a service. It is empty if it cannot be read. */
export async function lookUp(task: Task, service: 'branches' | 'repos' | 'sessions' | 'tasks', id: string | undefined) {
  const reply = id === undefined ? undefined : await askDaemon(task, `/${service}/${encodeURIComponent(id)}`);
  return rowSchema.safeParse(reply?.status === 200 && reply.body).data ?? {};
}

/** The rows of a list, whether or not it is paged. */
export function rowsOf<Row>(row: z.ZodMiniType<Row>, reply: unknown): Row[] {
  const rows = z.array(row);
  return rows.safeParse(reply).data ?? z.object({ data: rows }).safeParse(reply).data?.data ?? [];
}

/**
 * Old Agor keeps one process id per session, and forgets it when any launcher of that session exits. A prompt that
 * starts while the last one's sandbox is still being removed therefore never gets its SIGTERM. Agor does still mark
 * the task as stopped, so this looks for that.
 */
export async function watchForMissedStop(task: Task, stop: () => void): Promise<void> {
  if (task.command !== 'prompt' || task.isNewAgor) return;
  do await sleep(1000);
  while ((await lookUp(task, 'tasks', task.id)).status !== 'stopped');
  stop();
}
