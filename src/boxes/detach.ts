import * as z from 'zod/mini';
import { loginVariables } from '../agents/shell.ts';
import { driverOf } from '../backends/backends.ts';
import { driverEnv, inheritedEnv, toolEnv } from '../base/host-env.ts';
import { optionalText, textList, textMap } from '../base/record.ts';
import type { Background } from '../sandbox/keeper.ts';
import { detach, readOrder } from '../sandbox/keeper.ts';
import type { Settings } from '../settings/settings.ts';

const orderSchema = z.object({
  boxIds: textList,
  runId: optionalText,
  /** The caller's USAI_API_KEY, and what its shell tells an agent. */
  keys: z.optional(textMap),
  variables: z.optional(textMap),
  workdir: optionalText,
});

/** What a keeper, a queue or a supervisor is told. */
export type BoxOrder = Omit<z.infer<typeof orderSchema>, 'keys'>;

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
  const keys = Object.fromEntries(['USAI_API_KEY', ...loginVariables()].map((name) => [name, process.env[name]]));
  return { id, begin: (order) => begin({ ...order, keys }) };
}

export function readBoxOrder(): BoxOrder {
  const { keys, ...order } = readOrder((json) => orderSchema.safeParse(json).data);
  // Set here, they are not in the environment that `ps` shows, and no child inherits them.
  Object.assign(process.env, keys);
  return order;
}
