import { statSync } from 'node:fs';
import { askForModels } from '../../agents/usai/models.ts';
import { type Check, caution, fault, ok } from '../../base/check.ts';
import { errorText } from '../../base/failure.ts';
import { forUser } from '../../settings/for-user.ts';
import { keyProblems } from '../../settings/keys.ts';
import type { Settings } from '../../settings/settings.ts';

const DAY_MS = 86_400_000;
const KEY_DAYS = 7;

/** Asks USAi whether the key still works. Its age is the file's, since the key does not tell. */
export async function checkKeyWorks(key: string, { usaiUrl, usaiKeyFile: file }: Settings): Promise<Check> {
  const name = 'key accepted';
  const renew = `Make a new key at USAi, and save it in ${file ?? 'USAI_API_KEY'}.`;
  const days = file === undefined ? 0 : (Date.now() - statSync(file).mtimeMs) / DAY_MS;
  const isOld = days >= KEY_DAYS - 2;
  const age = `it was saved ${Math.floor(days)} days ago, and USAi keys last seven days`;
  try {
    const { status } = await askForModels(usaiUrl, key);
    if (status === 401 || status === 403) return fault(name, `${usaiUrl} refuses the key (HTTP ${status}).`, renew);
    if (status !== 200) throw new Error(`HTTP ${status}`);
    return isOld ? caution(name, `the key still works, but ${age}.`, renew) : ok(name, `${usaiUrl} accepts the key.`);
  } catch (error) {
    const observed = `${usaiUrl} could not be asked (${errorText(error)})${isOld ? `, and ${age}` : ''}.`;
    return caution(name, observed, isOld ? renew : "Check this host's network, HTTPS_PROXY and --usai-url.");
  }
}

export function checkSecrets(settings: Settings, users: string[]): Check[] {
  const problems = (users.length > 0 ? users : ['USER']).flatMap((user) =>
    keyProblems(forUser(settings, user), settings.usaiFor.length > 0),
  );
  // One user's missing file stops that user alone.
  return problems.slice(0, 5).map(({ what, fix }) => (users.length > 1 ? caution : fault)('secrets', what, fix));
}
