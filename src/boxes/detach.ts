import * as z from 'zod/mini';
import { driverOf } from '../backends/backends.ts';
import { driverEnv, inheritedEnv, toolEnv } from '../base/host-env.ts';
import { optionalText, textList, textMap } from '../base/record.ts';
import type { Background } from '../sandbox/keeper.ts';
import { detach, readOrder } from '../sandbox/keeper.ts';
import type { Settings } from '../settings/settings.ts';

const orderSchema = z.object({
  boxIds: textList,
  runId: optionalText,
  /** The caller's USAI_API_KEY. */
  key: optionalText,
  variables: z.optional(textMap),
  workdir: optionalText,
});

/** What a keeper, a queue or a supervisor is told. */
export type BoxOrder = Omit<z.infer<typeof orderSchema>, 'key'>;

/** Starts one of those, without the caller's environment. */
export async function detachFor(
  role: '_keep' | '_queue' | '_run',
  settings: Settings,
  argv: string[],
): Promise<Background<BoxOrder>> {
  const env = {
    ...toolEnv(),
    ...inheritedEnv(),
    ...driverEnv(await driverOf(settings.backend)),
    AGOR_HOME: settings.agorHome,
    SSH_AUTH_SOCK: settings.sshAgent ? process.env.SSH_AUTH_SOCK : undefined,
  };
  const { id, begin } = await detach<object>(
    ['box', role, ...argv, '--state-dir', settings.stateDir, '--no-dry-run'],
    env,
  );
  return { id, begin: (order) => begin({ ...order, key: process.env.USAI_API_KEY }) };
}

export function readBoxOrder(): BoxOrder {
  const { key, ...order } = readOrder((json) => orderSchema.safeParse(json).data);
  // Set here, it is not in the environment that `ps` shows, and no child inherits it.
  if (key !== undefined) process.env.USAI_API_KEY = key;
  return order;
}
