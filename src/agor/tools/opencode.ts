import { join } from 'node:path';
import * as z from 'zod/mini';
import { errorText } from '../../base/failure.ts';
import { readText, writeAtomic } from '../../base/files.ts';
import { urlHostPort } from '../../base/hosts.ts';
import { request } from '../../base/http.ts';
import { parseJson, someText } from '../../base/json.ts';
import { textList } from '../../base/record.ts';
import { within } from '../../base/time.ts';
import { connectSecurely } from '../../gate/upstream.ts';
import type { Sidecar } from '../../guest/job.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Session } from '../session.ts';

const MODELS_FRESH_MS = 3_600_000;
const storedSchema = z.object({ url: z.string(), at: z.number(), models: textList });
const listSchema = z.object({ data: z.array(z.object({ id: someText })) });

/**
 * OpenCode hangs without an error on a conversation that it does not know, so the guest asks it first.
 * `handover` is the command that brings the conversation in from another state folder.
 */
export function conversationCheck(
  session: Session | undefined,
  directory: string,
  handover: string[] | undefined,
): Pick<Sidecar, 'before' | 'needs'> {
  const id = session?.conversationId;
  if (id === undefined) return { needs: [] };
  const message =
    `OpenCode's conversation ${id} is not in this branch's state folder: it began outside the sandbox, ` +
    'or its state was dropped. Start a new session.';
  const path = `/session/${encodeURIComponent(id)}?directory=${encodeURIComponent(directory)}`;
  return { before: handover && { argv: handover, message }, needs: [{ path, message }] };
}

/** The models that USAi lists. They are kept for an hour, and for longer while USAi cannot be asked. */
async function usaiModels(
  { usaiUrl, stateDir }: Settings,
  key: string,
  say: (message: string) => void,
): Promise<string[]> {
  const file = join(stateDir, 'usai-models.json');
  const stored = storedSchema.safeParse(parseJson(readText(file) ?? '')).data;
  const known = stored?.url === usaiUrl ? stored : undefined;
  if (known && Date.now() - known.at < MODELS_FRESH_MS) return known.models;
  try {
    const socket = await within(5000, connectSecurely(urlHostPort(usaiUrl)));
    if (!socket) throw new Error('no answer in 5s');
    const { status, body } = await request(`${usaiUrl}/models`, { token: key, socket });
    const data = listSchema.safeParse(body).data?.data;
    if (status === 401 || status === 403) throw new Error('it refused the key, and USAi keys last seven days');
    if (!data) throw new Error(`HTTP ${status}`);
    const models = data.flatMap(({ id }) => id ?? []);
    writeAtomic(file, JSON.stringify({ version: 1, url: usaiUrl, at: Date.now(), models }));
    return models;
  } catch (error) {
    say(`${usaiUrl}/models gave no list of models (${errorText(error)}).`);
    return known?.models ?? [];
  }
}

/** OpenCode's `usai` provider, for a backend that has no kit to set it up. */
export async function usaiProvider(
  settings: Settings,
  key: string,
  session: Session | undefined,
  say: (message: string) => void,
): Promise<object> {
  const listed = await usaiModels(settings, key, say);
  const chosen = session?.usaiModel;
  const models = [...new Set([...(chosen ? [chosen] : []), ...listed])];
  const usai = {
    npm: '@ai-sdk/openai-compatible',
    name: 'USAi',
    options: { baseURL: settings.usaiUrl, apiKey: '{env:USAI_API_KEY}' },
    models: Object.fromEntries(models.map((id) => [id, { name: id }])),
  };
  const model = models[0] && `usai/${models[0]}`;
  return { model, enabled_providers: ['usai'], share: 'disabled', provider: { usai } };
}

/** Settings that OpenCode merges over its own files. `instructions` is a file that it adds to the agent's prompt. */
export function openCodeEnv(provider: object, instructions: string | undefined): Record<string, string> {
  return { OPENCODE_CONFIG_CONTENT: JSON.stringify({ ...provider, instructions: instructions && [instructions] }) };
}
