import { KEY_WORD } from '../base/redact.ts';
import type { Settings } from '../settings/settings.ts';
import { TOOLS } from './tools.ts';

/** What these tools need in a box in order to start with no set-up of their own. */
export function usaiLogins(names: Settings['usaiFor']) {
  const tools = names.flatMap((name) => TOOLS.get(name) ?? []);
  const variables = tools.map(({ translated }) => translated && { ...translated.env, [translated.key]: KEY_WORD });
  return {
    hosts: tools.flatMap(({ hosts }) => hosts),
    env: Object.assign({}, ...variables) as Record<string, string>,
    homeFiles: tools.flatMap(({ firstRun }) => (firstRun ? { ...firstRun, isDefault: true } : [])),
  };
}
