import { Exit, errorCode, Failure } from '../../base/failure.ts';
import type { Say } from '../../base/output.ts';
import { contains } from '../../base/paths.ts';
import { withLock, withLockIfPossible } from '../../model/lock.ts';
import type { WritableFolders } from '../../model/workspace.ts';
import {
  type Baseline,
  baselineId,
  emptyBaseline,
  isHalfWritten,
  readBaseline,
  sandboxOf,
  writeBaseline,
} from './baseline.ts';
import { toBytes } from './bytes.ts';
import { repair } from './repair.ts';
import { fileBytes, type Snapshot, scan, type Watched } from './scan.ts';
import { identityOf, locate, reachOf, scopesOf } from './writable.ts';

/** The files that make a folder a worktree's record. None of them can make git run anything. */
function isPlainRecordFile({ role, content }: Watched): boolean {
  if (role === 'commondir') return fileBytes(content)?.trimEnd() === '../..';
  return role === 'index' || (['head', 'table', 'backlink'].includes(role) && content.type === 'file');
}

/** Starts guarding for a writer. `target` has ordinary strings for paths. */
export function holdGuard(stateDir: string, holder: string, target: WritableFolders): Promise<void> {
  const id = baselineId(target);
  const worktree = toBytes(target.worktree);
  const writable: WritableFolders = {
    worktree,
    gitDir: target.gitDir && toBytes(target.gitDir),
    record: target.record && toBytes(target.record),
    seesRecords: target.seesRecords,
    isPrivate: target.isPrivate,
    isApp: target.isApp,
    identity: identityOf(worktree),
  };
  return withLock(stateDir, `guard-${id}`, () => {
    const baseline = readBaseline(stateDir, id) ?? emptyBaseline(id);
    // Where a live writer can reach, what is on disk may be its work, so there the earlier baseline counts.
    const isReached = reachOf(Object.values(baseline.holders));
    for (const [path, about] of scopesOf(writable).flatMap((scope) => Object.entries(scan(scope)))) {
      if (!isReached(path) || isPlainRecordFile(about)) baseline.files[path] ??= about;
    }
    baseline.holders[holder] = writable;
    writeBaseline(stateDir, baseline);
  });
}

/** The baseline's files as they would be named had the worktree been at `now` all along. */
function movedTo(files: Snapshot, worktree: string, now: string): Snapshot {
  const move = (path: string) => (contains(worktree, path) ? now + path.slice(worktree.length) : path);
  const entries = Object.entries(files).map(([path, about]) => [
    move(path),
    { ...about, gitDir: about.gitDir && move(about.gitDir) },
  ]);
  return Object.fromEntries(entries);
}

function repairAfter(stateDir: string, writable: WritableFolders, baseline: Baseline, say: Say): Promise<string[]> {
  const now = locate(writable);
  const files = now && now !== writable.worktree ? movedTo(baseline.files, writable.worktree, now) : baseline.files;
  const context = { writable: { ...writable, worktree: now ?? writable.worktree }, baseline: files };
  // What is at the path of a worktree that the host removed is none of this writer's work.
  const isGone = (root: string) => now === undefined && (contains(writable.worktree, root) || root === writable.record);
  const scopes = scopesOf(context.writable).filter(({ root }) => !isGone(root));
  // A plant must not stay for as long as an app does.
  const isInUse = reachOf(Object.values(baseline.holders).filter(({ isApp }) => !isApp));
  return repair(stateDir, context, scopes, (path) => !isInUse(path), say);
}

export interface Release {
  id: string;
  /** One holder, or a sandbox's name for all of its holders. */
  holder: string;
  /** The sandbox could not be removed, so it is repaired after again. */
  mayReturn?: boolean;
}

/** Undoes a writer's plants, but for those where another writer is still at work. The last to leave undoes the rest. */
export async function releaseGuard(stateDir: string, release: Release, say: Say): Promise<void> {
  const { id, holder, mayReturn } = release;
  const leaversOf = ({ holders }: Baseline) =>
    Object.entries(holders).filter(([name]) => name === holder || sandboxOf(name) === holder);
  const found = readBaseline(stateDir, id);
  if (found ? leaversOf(found).length === 0 : !isHalfWritten(stateDir, id)) return;
  await withLockIfPossible(stateDir, `guard-${id}`, async (isAlone) => {
    // Without holders, writing it only removes what a killed first writer left.
    const baseline = readBaseline(stateDir, id) ?? emptyBaseline(id);
    const failed: string[] = [];
    for (const [name, writable] of leaversOf(baseline)) {
      delete baseline.holders[name];
      failed.push(...(await repairAfter(stateDir, writable, baseline, say)));
    }
    if (failed.length > 0) {
      const fix = 'Run no git command there until you have put that right, then run "agor-sandbox gc".';
      throw new Failure(Exit.refused, `git guard: ${failed.slice(0, 3).join('; ')}.`, fix);
    }
    // The lock's holder may be writing the baseline. A later command lets go of a holder that has no lease.
    if (mayReturn || !isAlone) return;
    const isReached = reachOf(Object.values(baseline.holders));
    baseline.files = Object.fromEntries(Object.entries(baseline.files).filter(([path]) => isReached(path)));
    try {
      writeBaseline(stateDir, baseline, sandboxOf(holder));
    } catch (error) {
      // The next command that has room does it.
      if (errorCode(error) !== 'ENOSPC') throw error;
    }
  });
}
