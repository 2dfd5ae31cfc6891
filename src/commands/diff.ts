import { spawnSync } from 'node:child_process';
import { printJson, warn } from '../base/output.ts';
import { withLock } from '../model/lock.ts';
import { changesBetween } from '../repo/checkpoints/changes.ts';
import { takeCheckpoint } from '../repo/checkpoints/checkpoint.ts';
import { lockOf, shortId } from '../repo/checkpoints/records.ts';
import { gitProgram } from '../repo/checkpoints/store.ts';
import { toText } from '../repo/guard/bytes.ts';
import type { Invocation } from '../settings/settings.ts';
import { findTurns, lastOf, warnOfOverlap } from './find-turn.ts';

/** A hook or a shell of git's sets these, and they would lead away from the store. */
const PLACES = /^GIT_(WORK_TREE|COMMON_DIR|INDEX_FILE|OBJECT_DIRECTORY|PREFIX)$/;

export async function run(invocation: Invocation): Promise<number> {
  const turn = lastOf(await findTurns(invocation), invocation);
  const { stateDir, folder, before } = turn;
  const after = turn.after ?? (await withLock(stateDir, lockOf(folder), () => takeCheckpoint(turn, [before])));
  if (!turn.after) warn(`turn ${shortId(turn)} has no last checkpoint, so this shows all changes since it began.`);
  warnOfOverlap(turn);
  if (invocation.settings.json) {
    const files = (await changesBetween(turn, before, after)).map(({ path, from, to }) => ({
      path: toText(path),
      change: from && to ? 'modified' : from ? 'deleted' : 'added',
    }));
    printJson({ turn: shortId(turn), files });
    return 0;
  }
  if (before.tree === after.tree) warn(`turn ${shortId(turn)} changed no file.`);
  // The user's own settings give the colours and the pager, which needs this terminal. Ctrl-C is the pager's too.
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !PLACES.test(name))),
    GIT_DIR: folder,
  };
  const args = ['diff', ...(invocation.flags.stat ? ['--stat'] : []), before.tree, after.tree, '--'];
  process.on('SIGINT', () => {});
  return spawnSync(gitProgram(), args, { cwd: folder, env, stdio: 'inherit' }).status ?? 0;
}
