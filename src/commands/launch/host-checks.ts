import { readlinkSync } from 'node:fs';
import { dirname, isAbsolute, join } from 'node:path';
import { markDeleted } from '../../agor/agent-state.ts';
import { askDaemon, lookUp, rowsOf } from '../../agor/daemon.ts';
import { type Payload, param } from '../../agor/payload.ts';
import { Exit, Failure } from '../../base/failure.ts';
import { field, textField } from '../../base/json.ts';
import type { Log } from '../../base/log.ts';
import { ancestors, contains, realPath, tryLstat } from '../../base/paths.ts';
import { type Lease, listLeases } from '../../lease/lease.ts';
import { teardown } from '../../lease/teardown.ts';
import type { Settings } from '../../settings/settings.ts';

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
export async function confine(payload: Payload, file: string): Promise<void> {
  const branch =
    param(payload, 'cwd') ?? textField(await lookUp(payload, 'branches', param(payload, 'branchId')), 'path');
  if (branch === undefined) {
    const what = `${payload.command} is refused: the daemon did not say where the branch is, so ${file} cannot be checked.`;
    throw new Failure(Exit.refused, what, 'Check that the daemon is running, and try again.');
  }
  const root = realPath(branch);
  // Joined both ways, since the executor may or may not tidy ".." before it follows links.
  const places = [destination(join(root, file)), destination(`${root}/${file}`)];
  const leaves = (place: string) =>
    !contains(root, place) || (contains(join(root, '.git'), place) && !file.startsWith('.git/'));
  if (!places.some(leaves)) return;
  const what = `${payload.command} is refused, because ${JSON.stringify(file)} leads outside the branch's files.`;
  throw new Failure(Exit.refused, what, 'Replace the link with an ordinary file.');
}

/** Old Agor names a repository to delete by its id alone. */
async function repositoryPaths(payload: Payload): Promise<string[]> {
  const id = param(payload, 'repoId');
  if (payload.command !== 'git.repo.delete' || id === undefined) return [];
  const page = await askDaemon(payload, `/branches?repo_id=${encodeURIComponent(id)}&$limit=1000`);
  const branches = rowsOf(page?.body).filter((row) => textField(row, 'repo_id') === id);
  const paths = [
    textField(await lookUp(payload, 'repos', id), 'local_path'),
    ...branches.map((row) => textField(row, 'path')),
  ];
  return paths.filter((path) => path !== undefined);
}

/** Old Agor sends the same command for archiving and for deleting, so only the daemon can say which it was. */
async function wasDeleted(payload: Payload): Promise<boolean> {
  if (payload.command === 'branch.delete' || payload.command === 'git.repo.delete') return true;
  const id = payload.command === 'git.branch.remove' ? param(payload, 'branchId') : undefined;
  const reply = id === undefined ? undefined : await askDaemon(payload, `/branches/${encodeURIComponent(id)}`);
  return reply?.status === 404 && field(reply.body, 'name') === 'NotFound';
}

/** Tears down the sandboxes in folders that are about to go. Returns what to do once they have gone. */
export async function removeSandboxesIn(payload: Payload, { stateDir }: Settings, log: Log, named: string[]) {
  const paths = [...named, ...(await repositoryPaths(payload))].map(realPath);
  const isInside = ({ worktree, plan }: Lease) =>
    [worktree, plan?.guard?.gitDir].some((used) => used !== undefined && paths.some((path) => contains(path, used)));
  const outcomes = await Promise.all(
    listLeases(stateDir)
      .leases.filter(isInside)
      .map(({ name }) => teardown(stateDir, name)),
  );
  for (const message of outcomes.flatMap(({ messages }) => messages)) log.say(message);
  if (outcomes.some(({ result }) => result === 'kept')) {
    const what = `${payload.command} was not run, because a sandbox in that folder could not be removed.`;
    throw new Failure(Exit.sandbox, what, 'Run "agor-sandbox gc", then try again.');
  }
  return async () => {
    if (await wasDeleted(payload)) markDeleted(stateDir, paths);
  };
}
