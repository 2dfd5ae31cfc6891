import * as z from 'zod/mini';
import { someText } from '../base/json.ts';
import { askDaemon } from './daemon.ts';
import type { Task } from './task.ts';

export interface Session {
  /** The tool's own id of the conversation. A session has none before its first turn. */
  conversationId?: string;
  hasEarlierTasks?: boolean;
  forkedFrom?: string;
  codexSandboxMode?: string;
  usaiModel?: string;
}

const rowSchema = z.object({
  sdk_session_id: someText,
  tasks: z.catch(z.array(z.string()), []),
  genealogy: z.catch(z.object({ forked_from_session_id: someText }), {}),
  permission_config: z.catch(z.object({ codex: z.object({ sandboxMode: someText }) }), { codex: {} }),
  model_config: z.catch(z.object({ provider: someText, model: someText }), {}),
});

/** It is empty if the daemon has no such session, and undefined if the daemon did not answer. */
export async function lookUpSession(task: Task, id: string | undefined): Promise<Session | undefined> {
  if (id === undefined) return {};
  const reply = await askDaemon(task, `/sessions/${encodeURIComponent(id)}`, { timeoutMs: 10_000 });
  if (reply?.status === 404) return {};
  const row = rowSchema.safeParse(reply?.status === 200 && reply.body).data;
  return (
    row && {
      conversationId: row.sdk_session_id,
      hasEarlierTasks: row.tasks.some((each) => each !== task.id),
      forkedFrom: row.genealogy.forked_from_session_id,
      codexSandboxMode: row.permission_config.codex.sandboxMode,
      usaiModel: row.model_config.provider === 'usai' ? row.model_config.model : undefined,
    }
  );
}
