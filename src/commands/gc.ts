import { rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { type AgentState, dropState, listStates, removeSnapshots, withBranchLock } from '../agents/folder.ts';
import { reclaimHomes } from '../agents/old-homes.ts';
import { ledgerFile } from '../agor/ledger.ts';
import { importFolder } from '../agor/state-import.ts';
import { driverOf } from '../backends/backends.ts';
import { asFailure, Exit, Failure } from '../base/failure.ts';
import { listDir, removeTree } from '../base/files.ts';
import { print, printJson, warn } from '../base/output.ts';
import { realPath, tryLstat } from '../base/paths.ts';
import { isAlive } from '../base/processes.ts';
import { netLogFile } from '../gate/net-log.ts';
import { hasLease, type Lease, listLeases } from '../lease/lease.ts';
import { stopMarksDir } from '../lease/stop-marks.ts';
import { sweepLocks } from '../model/lock.ts';
import { listLogs } from '../model/log-files.ts';
import { releaseOrphans } from '../sandbox/abandoned.ts';
import { trimCheckpoints } from '../sandbox/old-checkpoints.ts';
import { removeOldGit } from '../sandbox/old-git.ts';
import { summaryFile } from '../sandbox/summary.ts';
import { removeSandbox, teardown } from '../sandbox/teardown.ts';
import type { Invocation, Settings } from '../settings/settings.ts';

const KEEP_MS = 14 * 86_400_000;
const MOST_LOGS = 2000;

/** A lease in a teardown that failed is abandoned too, even if its launcher has not exited yet. */
function isAbandoned(lease: Lease): boolean {
  return lease.closing === true || !isAlive(lease.owner);
}

function oldFiles(stateDir: string, leases: Lease[]): { logs: string[]; marks: string[] } {
  const isOld = (path: string) => Date.now() - (tryLstat(path)?.mtimeMs ?? Date.now()) > KEEP_MS;
  const logs = listLogs(stateDir).map(({ path }) => path);
  const inUse = new Set(leases.map(({ logFile }) => logFile));
  const marks = listDir(stopMarksDir(stateDir)).map((name) => join(stopMarksDir(stateDir), name));
  return {
    logs: logs.filter((path, index) => !inUse.has(path) && (index < logs.length - MOST_LOGS || isOld(path))),
    marks: marks.filter(isOld),
  };
}

/** What processes left that were killed with their watchdog, or whose lease was deleted. */
function ownerless(stateDir: string): string[] {
  const inside = (folder: string) =>
    listDir(join(stateDir, folder)).map((name) => ({ name, path: join(stateDir, folder, name) }));
  // A watchdog makes its copies just before the lease is first written.
  const isSettled = (path: string) => Date.now() - (tryLstat(path)?.mtimeMs ?? 0) > 60_000;
  return [
    ...inside('run').filter(({ name }) => !hasLease(stateDir, name)),
    ...inside('copies').filter(({ name, path }) => !hasLease(stateDir, name.replace(/\.\w+$/, '')) && isSettled(path)),
  ].map(({ path }) => path);
}

function mountedFolders(stateDir: string): Set<string | undefined> {
  const { leases } = listLeases(stateDir);
  return new Set(
    leases.flatMap(({ plan, stateFolder }) => [stateFolder, ...(plan?.mounts ?? []).map(({ path }) => path)]),
  );
}

/** The branch's lock keeps a task from starting in the folder meanwhile. */
async function removeIdleSnapshots(stateDir: string): Promise<void> {
  for (const { folder, worktree } of listStates(stateDir)) {
    await withBranchLock(stateDir, worktree, () => mountedFolders(stateDir).has(folder) || removeSnapshots(folder));
  }
}

function statesToDrop({ settings: { stateDir }, flags }: Invocation): AgentState[] {
  if (!flags.state && !flags.forget) return [];
  const named = typeof flags.forget === 'string' ? realPath(resolve(flags.forget)) : undefined;
  const states = listStates(stateDir);
  if (named !== undefined && !states.some(({ worktree }) => worktree === named)) {
    const known = [...new Set(states.map(({ worktree }) => worktree))].slice(0, 10).join(', ') || 'none';
    throw new Failure(Exit.usage, `no conversations are kept for ${named}.`, `Worktrees that have some: ${known}.`);
  }
  const mounted = mountedFolders(stateDir);
  const wanted = states.filter(
    ({ worktree, deleted }) => worktree === named || (flags.state && deleted && !tryLstat(worktree)),
  );
  // A branch's folders go together, since a conversation moves between them.
  const inUse = new Set(wanted.filter(({ folder }) => mounted.has(folder)).map(({ worktree }) => worktree));
  for (const worktree of inUse) warn(`the conversations of ${worktree} stay, because a sandbox is using them.`);
  return wanted.filter(({ worktree }) => !inUse.has(worktree));
}

/** Removes the sandboxes that the backend knows as this state directory's, and that have lost their lease. */
async function removeStrays(settings: Settings): Promise<{ name: string; result: string }[]> {
  const marked = (await (await driverOf(settings.backend)).listMarked?.(settings)) ?? [];
  // A lease is written before its sandbox is made, so it is looked for after the listing.
  const strays = marked.filter(({ name }) => !hasLease(settings.stateDir, name));
  return Promise.all(
    strays.map(async ({ name, remove, env }) => {
      const trouble = settings.dryRun ? undefined : await removeSandbox(name, remove, env);
      if (trouble) warn(`sandbox ${name} is not removed: ${trouble}`);
      return { name, result: trouble ? 'kept' : 'removed' };
    }),
  );
}

/** Removes only what has our lease or our mark, and only once its owner is gone. It never goes by acq's list. */
export async function run(invocation: Invocation): Promise<number> {
  const { stateDir, dryRun, json } = invocation.settings;
  const { leases, damaged } = listLeases(stateDir);
  const abandoned = leases.filter(isAbandoned);
  const outcomes: { name: string; result: string }[] = await Promise.all(
    abandoned.map(async ({ name, owner }) => {
      const { result, messages } = dryRun ? { result: 'removed', messages: [] } : await teardown(stateDir, name, owner);
      messages.forEach(warn);
      return { name, result };
    }),
  );
  await removeStrays(invocation.settings).then(
    (strays) => outcomes.push(...strays),
    (error) => damaged.push(asFailure(error)),
  );
  if (!dryRun) damaged.push(...(await releaseOrphans(stateDir, warn)), ...(await trimCheckpoints(stateDir)));
  for (const { message } of damaged) warn(message);
  const { logs, marks } = oldFiles(stateDir, leases);
  const states = statesToDrop(invocation);
  const homes = await reclaimHomes(stateDir, () => mountedFolders(stateDir), dryRun);
  if (!dryRun) {
    for (const path of [...logs, ...logs.map(netLogFile), ...logs.map(summaryFile), ...marks])
      rmSync(path, { force: true });
    for (const state of states) {
      dropState(state);
      rmSync(ledgerFile(stateDir, state.worktree), { force: true });
      for (const suffix of ['.stamp', '']) removeTree(importFolder(stateDir, state.worktree) + suffix);
    }
    for (const path of ownerless(stateDir)) removeTree(path);
    await removeIdleSnapshots(stateDir);
    await removeOldGit(
      stateDir,
      states.map(({ worktree }) => worktree),
    );
    sweepLocks(stateDir);
  }

  const owners = new Map(states.map(({ user, worktree }) => [`${user} ${worktree}`, { user, worktree }]));
  const named = (wanted: string) => outcomes.filter(({ result }) => result === wanted).map(({ name }) => name);
  const report = {
    dryRun,
    removed: named('removed'),
    failed: named('kept'),
    live: [...leases.filter((lease) => !abandoned.includes(lease)).map(({ name }) => name), ...named('not-ours')],
    damaged: damaged.map(({ what }) => what),
    logsRemoved: logs.length,
    stateDropped: [...owners.values()],
    homesRemoved: homes,
  };
  const verb = dryRun ? 'would remove' : 'removed';
  const lines = [
    ...report.removed.map((name) => `${verb} sandbox ${name}`),
    ...report.stateDropped.map(({ user, worktree }) => `${verb} the conversations of user ${user} in ${worktree}`),
    ...homes.map(({ user, worktree }) => `${verb} the guest's home of user ${user} in ${worktree}`),
    `sandboxes: ${verb} ${report.removed.length}, failed ${report.failed.length}, live ${report.live.length}; old logs: ${verb} ${logs.length}`,
  ];
  if (json) printJson(report);
  else print(lines.join('\n'));
  return report.failed.length + damaged.length > 0 ? 1 : 0;
}
