import { readlinkSync } from 'node:fs';
import { dirname, isAbsolute, join } from 'node:path';
import { markDeleted } from '../../agents/folder.ts';
import { Exit, Failure } from '../../base/failure.ts';
import type { Log } from '../../base/log.ts';
import { ancestors, contains, realPath, tryLstat } from '../../base/paths.ts';
import { type Lease, listLeases } from '../../lease/lease.ts';
import { teardown } from '../../sandbox/teardown.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Task } from '../task.ts';
import { branchPathOf, wasDeleted } from './params.ts';

/** A link that leads nowhere yet still decides where a write would land. */
function destination(path: string, hopsLeft = 40): string {
  const real = realPath(path);
  const dangling = [real, ...ancestors(real)].find((part) => tryLstat(part)?.isSymbolicLink());
  if (dangling === undefined) return real;
  if (hopsLeft === 0) return '/';
  const target = readlinkSync(dangling);
  return destination(
    (isAbsolute(target) ? target : `${dirname(dangling)}/${target}`) + real.slice(dangling.length),
    hopsLeft - 1,
  );
}

/** Refuses a command whose named file is a link out of the branch. Agor would read or write the host's file. */
export async function confine(task: Task, file: string): Promise<void> {
  const branch = await branchPathOf(task);
  if (branch === undefined) {
    const what = `${task.command} is refused: the daemon did not say where the branch is, so ${file} cannot be checked.`;
    throw new Failure(Exit.refused, what, 'Check that the daemon is running, and try again.');
  }
  const root = realPath(branch);
  // Joined both ways, since the executor may or may not tidy ".." before it follows links.
  const places = [destination(join(root, file)), destination(`${root}/${file}`)];
  const leaves = (place: string) =>
    !contains(root, place) || (contains(join(root, '.git'), place) && !file.startsWith('.git/'));
  if (!places.some(leaves)) return;
  const what = `${task.command} is refused, because ${JSON.stringify(file)} leads outside the branch's files.`;
  throw new Failure(Exit.refused, what, 'Replace the link with an ordinary file.');
}

/** Tears down the sandboxes in folders that are about to go. Returns what to do once they have gone. */
export async function removeSandboxesIn(task: Task, { stateDir }: Settings, log: Log, paths: string[]) {
  const isInside = ({ worktree, plan }: Lease) =>
    [worktree, plan?.guard?.gitDir].some((used) => used !== undefined && paths.some((path) => contains(path, used)));
  const outcomes = await Promise.all(
    listLeases(stateDir)
      .leases.filter(isInside)
      .map(({ name }) => teardown(stateDir, name)),
  );
  for (const message of outcomes.flatMap(({ messages }) => messages)) log.say(message);
  if (outcomes.some(({ result }) => result === 'kept')) {
    const what = `${task.command} was not run, because a sandbox in that folder could not be removed.`;
    throw new Failure(Exit.sandbox, what, 'Run "agor-sandbox gc", then try again.');
  }
  return async () => {
    if (await wasDeleted(task)) markDeleted(stateDir, paths);
  };
}
