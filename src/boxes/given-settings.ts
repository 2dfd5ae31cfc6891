import { hostUser } from '../base/host-user.ts';
import { warn } from '../base/output.ts';
import { variablesOf } from '../environment/variables.ts';
import { forUser } from '../settings/for-user.ts';
import { flagsOf } from '../settings/load.ts';
import type { Invocation, Settings } from '../settings/settings.ts';

/** These either hold for one command, or say where to find the box. */
const NOT_THE_BOXS = ['env', 'env-file', 'json', 'dry-run', 'state-dir', 'config'];

export function settingsOfBox(settings: Settings): Record<string, string[]> {
  return Object.fromEntries(Object.entries(flagsOf(settings)).filter(([flag]) => !NOT_THE_BOXS.includes(flag)));
}

/** Warns of the settings that this call was given and that the box does not have. Returns the variables of `-e`. */
export function applyGiven({ settings }: Invocation, madeWith: Record<string, string[]> = {}): Record<string, string> {
  const isFlag = (flag: string) => settings.sources.some(({ setting, from }) => setting === flag && from === 'flag');
  const wanted = settingsOfBox(forUser(settings, hostUser()));
  for (const [flag, words] of Object.entries(wanted)) {
    const has = madeWith[flag];
    if (!isFlag(flag) || words.every((word) => has?.includes(word) || word === 'auto')) continue;
    const other = flag === 'allow' ? ', or open a host with "agor-sandbox allow HOST"' : '';
    warn(`warning: ${words[0]} has no effect on a box that exists. Create a new box with it${other}.`);
  }
  const given = { env: isFlag('env') ? settings.env : [], envFile: isFlag('env-file') ? settings.envFile : [] };
  return variablesOf(given, warn);
}
