import { asFailure } from '../base/failure.ts';
import { waitFor } from '../base/wait.ts';
import type { Invocation } from '../settings/settings.ts';
import { promote } from './admission.ts';
import { readBoxOrder } from './detach.ts';
import { markEnding } from './end.ts';
import { readBoxes } from './store/boxes.ts';
import { storeFolder } from './store/folders.ts';

/**
 * Starts one fanout's queued boxes as slots come free. It is not left to the keeper that ends, which may have been
 * killed, and which has neither this caller's settings nor its key.
 */
export async function runQueue({ settings, settingsArgv }: Invocation): Promise<number> {
  const { stateDir } = settings;
  const { boxIds, variables } = readBoxOrder();
  const step = async () => ((await promote({ settings, settingsArgv, variables }, boxIds)) ? undefined : 0);
  return waitFor(storeFolder(stateDir, 'live'), step).catch(async (error) => {
    const { exitCode, what, fix } = asFailure(error);
    for (const { id, state } of readBoxes(stateDir, boxIds).found) {
      if (state === 'queued') await markEnding(stateDir, id, { reason: 'error', failure: { exitCode, what, fix } });
    }
    return exitCode;
  });
}
