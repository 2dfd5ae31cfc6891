import { readFileSync } from 'node:fs';
import { isatty } from 'node:tty';
import * as z from 'zod/mini';
import { driverOf } from '../backends/backends.ts';
import { Exit, Failure } from '../base/failure.ts';
import { driverEnv, inheritedEnv, toolEnv } from '../base/host-env.ts';
import { parseJson } from '../base/json.ts';
import { launcherCommand } from '../base/package.ts';
import { identify, type ProcessId } from '../base/processes.ts';
import { optionalText, textList, textMap } from '../base/record.ts';
import { startDetached } from '../base/spawn.ts';
import { closeInherited } from '../protocol/descriptors.ts';
import type { Settings } from '../settings/settings.ts';

const orderSchema = z.object({
  boxIds: textList,
  runId: optionalText,
  key: optionalText,
  variables: z.optional(textMap),
  workdir: optionalText,
});

/** What a background process is told on stdin. The key goes this way so that it is in no file and no argv. */
export type Order = z.infer<typeof orderSchema>;

export interface Background {
  id: ProcessId;
  /** It does nothing before this, so its record can name it first. If we die instead, it exits. */
  begin(order: Order): Promise<void>;
}

/** Runs this command again, in a session of its own and without the caller's environment. */
export async function detach(
  role: '_keep' | '_queue' | '_run',
  settings: Settings,
  argv: string[],
): Promise<Background> {
  const env = {
    ...toolEnv(),
    ...inheritedEnv(),
    ...driverEnv(await driverOf(settings.backend)),
    AGOR_HOME: settings.agorHome,
    SSH_AUTH_SOCK: settings.sshAgent ? process.env.SSH_AUTH_SOCK : undefined,
  };
  const call = [...launcherCommand(), 'box', role, ...argv, '--state-dir', settings.stateDir, '--no-dry-run'];
  const { pid, stdin } = await startDetached(call, { env });
  return {
    id: identify(pid),
    begin: (order) => new Promise((resolve) => stdin.end(JSON.stringify(order), () => resolve())),
  };
}

/** The first step of a background process. */
export function readOrder(): Order {
  closeInherited();
  const order = isatty(0) ? undefined : orderSchema.safeParse(parseJson(readFileSync(0, 'utf8'))).data;
  if (order) return order;
  throw new Failure(Exit.usage, 'this command is only for agor-sandbox itself.', 'See "agor-sandbox box --help".');
}
