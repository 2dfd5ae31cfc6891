import { errorText } from '../../base/failure.ts';
import type { Say } from '../../base/output.ts';
import { tryLstat } from '../../base/paths.ts';
import { raw, shown } from './bytes.ts';
import { type Change, changesIn } from './changes.ts';
import { startMending } from './mend.ts';
import { type Scope, scan } from './scan.ts';
import type { Context } from './verdict.ts';

/** How the last message of a repair starts. Unlike the others, it names no change. */
export const SAVED_IN = 'git guard: what was taken out is saved in';

type Mending = ReturnType<typeof startMending>;

/** Undoes the plants in `scopes` that `isDue` picks. Returns one sentence for each that is still there. */
export async function repair(
  stateDir: string,
  context: Context,
  scopes: Scope[],
  isDue: (path: string) => boolean,
  say: Say,
): Promise<string[]> {
  const failed: string[] = [];
  let mending: Mending | undefined;
  const attempt = async (path: string, step: (mending: Mending) => unknown) => {
    try {
      mending ??= startMending(stateDir, context, say);
      await step(mending);
    } catch (error) {
      failed.push(`could not restore ${shown(path)}: ${errorText(error)}`);
    }
  };
  const { gitDir, isPrivate } = context.writable;
  const stores =
    gitDir && !isPrivate && isDue(`${gitDir}/objects`) ? [gitDir, `${gitDir}/objects`, `${gitDir}/refs`] : [];
  for (const path of stores) {
    if (!tryLstat(raw(path))?.isDirectory()) await attempt(path, ({ reclaimMoved }) => reclaimMoved(path));
  }
  // An index can be read and rebuilt only once the rest of its record is back.
  const indexes: Change[] = [];
  for (const scope of scopes) {
    const now = scan(scope);
    for (const change of changesIn(scope, now, context.baseline).filter(({ path }) => isDue(path))) {
      if (change.about.role === 'index') indexes.push(change);
      else await attempt(change.path, ({ mend }) => mend(change, now));
    }
  }
  for (const change of indexes) await attempt(change.path, ({ mend }) => mend(change, {}));
  mending?.finish();
  return failed;
}
