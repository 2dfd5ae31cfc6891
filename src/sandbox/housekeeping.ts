import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { basicEnv } from '../base/host-env.ts';
import { launcherCommand } from '../base/package.ts';
import { tryLstat } from '../base/paths.ts';
import { startDetached } from '../base/spawn.ts';

const DAY_MS = 86_400_000;

/** Starts `gc` in the background once a day, for old logs. */
export async function tidyInBackground(stateDir: string): Promise<void> {
  const stamp = join(stateDir, 'last-gc');
  const last = tryLstat(stamp)?.mtimeMs;
  const isDue = last !== undefined && Date.now() - last > DAY_MS;
  if (last === undefined || isDue) writeFileSync(stamp, '');
  if (!isDue) return;
  // The settings file is left out: this launch may have been given another, and gc needs none.
  const gc = await startDetached([...launcherCommand(), 'gc', '--state-dir', stateDir, '--config', '/dev/null'], {
    env: basicEnv(),
  });
  gc.stdin.end();
}
