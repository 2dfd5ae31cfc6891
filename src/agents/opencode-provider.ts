import type { Backend } from '../backends/driver.ts';
import type { Say } from '../base/output.ts';
import type { Settings } from '../settings/settings.ts';
import { chatModels, limitsOf } from './usai/model-names.ts';
import { usaiModels } from './usai/models.ts';

/** OpenCode's `usai` provider, for a backend that has no kit to set it up. */
async function usaiProvider(settings: Settings, key: string, chosen: string | undefined, say: Say): Promise<object> {
  const listed = chatModels(await usaiModels(settings, key, say));
  const models = [...new Set([...(chosen ? [chosen] : []), ...listed])];
  const usai = {
    npm: '@ai-sdk/openai-compatible',
    name: 'USAi',
    options: { baseURL: settings.usaiUrl, apiKey: '{env:USAI_API_KEY}' },
    models: Object.fromEntries(models.map((id) => [id, { name: id, limit: limitsOf(id) }])),
  };
  const model = models[0] && `usai/${models[0]}`;
  return { model, enabled_providers: ['usai'], share: 'disabled', provider: { usai } };
}

/** Undefined where there is no key, or where the backend keeps it, whose kits then set the provider up. */
export function providerKey({ secretStore, key }: Backend): string | undefined {
  return secretStore ? undefined : key;
}

/** Settings that OpenCode merges over its own files. `instructions` is a file that it adds to the agent's prompt. */
export async function openCodeEnv(
  settings: Settings,
  backend: Backend,
  instructions: string,
  say: Say,
  chosenModel?: string,
): Promise<Record<string, string>> {
  const key = providerKey(backend);
  const provider = key === undefined ? {} : await usaiProvider(settings, key, chosenModel, say);
  return { OPENCODE_CONFIG_CONTENT: JSON.stringify({ ...provider, instructions: [instructions] }) };
}
