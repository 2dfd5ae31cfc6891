import { join } from 'node:path';
import { STATE_PARTS } from '../agents/folder.ts';
import { findUserSettings } from '../agents/instructions.ts';
import { digest } from '../base/ids.ts';
import { ownProgram } from '../base/package.ts';
import { realPath, tryLstat } from '../base/paths.ts';
import type { Loading } from '../protocol/standby.ts';
import { secretsOf } from './task.ts';
import type { Turn } from './turn.ts';

/* What a turn and the spare for the next one have to do with each other. */

/** Only a prompt has a next turn. Services start anew with each, and what `--hide` must cover is known only then. */
export function wantsSpares({ task, settings, services }: Turn): boolean {
  return settings.prewarm > 0 && task.command === 'prompt' && !services && settings.hide.length === 0;
}

/** Changes with the settings, the user's agent settings, the executor and this package. */
export function stampOf({ task, settings, executor }: Turn): string {
  const files = [...ownProgram('main'), ...(executor ? [executor.file] : []), ...findUserSettings(task.tool, settings)];
  const changes = files.map((file) => [file, tryLstat(realPath(file))?.ctimeMs]);
  // How long a spare waits, and where a setting was given, shape nothing in it.
  const { prewarm: _time, sources: _sources, chosenFlags: _flags, ...chosen } = settings;
  return digest(JSON.stringify([chosen, task.tool, executor?.version, changes]));
}

/** `variables` are the payload's, as the guest gets them. Whatever a user has saved in Agor may be a secret. */
export function loadingOf({ task }: Turn, folder: string, variables: Record<string, string>, ofJob: string[]): Loading {
  const secrets = secretsOf(task.payload);
  const withheld = Object.keys(variables).filter((name) => secrets.includes(variables[name]));
  const env = Object.fromEntries(Object.entries(variables).filter(([name]) => !withheld.includes(name)));
  return { notes: join(folder, STATE_PARTS.cache, 'executor-modules'), env, withheld, ofJob };
}
