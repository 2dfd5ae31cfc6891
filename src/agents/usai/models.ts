import type { Socket } from 'node:net';
import { join } from 'node:path';
import * as z from 'zod/mini';
import { errorText } from '../../base/failure.ts';
import { writeAtomic } from '../../base/files.ts';
import { someText } from '../../base/json.ts';
import type { Say } from '../../base/output.ts';
import { textList, tryReadJson } from '../../base/record.ts';
import { within } from '../../base/time.ts';
import { connectDirectly } from '../../net/addresses.ts';
import { proxyFor } from '../../net/host-proxy.ts';
import { urlHostPort } from '../../net/hosts.ts';
import { tunnelThrough } from '../../net/proxy-tunnel.ts';
import { type Reply, request } from '../../net/request.ts';
import { secure } from '../../net/tls.ts';
import type { Settings } from '../../settings/settings.ts';

const MODELS_FRESH_MS = 3_600_000;
const storedSchema = z.object({ url: z.string(), at: z.number(), models: textList });
const listSchema = z.object({ data: z.array(z.object({ id: someText })) });

async function connectToUsai(url: string): Promise<Socket> {
  const target = urlHostPort(url);
  const proxy = proxyFor(target, 'https');
  return proxy ? secure(await tunnelThrough(proxy, target), target.host) : connectDirectly(url);
}

export async function askForModels(usaiUrl: string, key: string): Promise<Reply> {
  const socket = await within(5000, connectToUsai(usaiUrl));
  if (!socket) throw new Error('no answer in 5s');
  return request(`${usaiUrl}/models`, { token: key, socket });
}

/** The models that USAi lists. They are kept for an hour, and for longer while USAi cannot be asked. */
export async function usaiModels(
  { usaiUrl, stateDir }: Pick<Settings, 'usaiUrl' | 'stateDir'>,
  key: string,
  say: Say,
): Promise<string[]> {
  const file = join(stateDir, 'usai-models.json');
  const stored = tryReadJson(file, storedSchema);
  const known = stored?.url === usaiUrl ? stored : undefined;
  if (known && Date.now() - known.at < MODELS_FRESH_MS) return known.models;
  try {
    const { status, body } = await askForModels(usaiUrl, key);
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
