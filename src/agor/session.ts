import { field, textField } from '../base/json.ts';
import { askDaemon } from './daemon.ts';
import type { Payload } from './payload.ts';

/** A session's row. It is empty if the daemon has no such session, and undefined if the daemon did not answer. */
export async function lookUpSession(payload: Payload, id: string | undefined): Promise<unknown> {
  if (id === undefined) return {};
  const reply = await askDaemon(payload, `/sessions/${encodeURIComponent(id)}`, { timeoutMs: 10_000 });
  if (reply?.status === 404) return {};
  return reply?.status === 200 ? reply.body : undefined;
}

/** The tool's own id of the conversation. A session has none before its first turn. */
export function conversationIdOf(session: unknown): string | undefined {
  return textField(session, 'sdk_session_id');
}

export function forkedFrom(session: unknown): string | undefined {
  return textField(field(session, 'genealogy'), 'forked_from_session_id');
}
