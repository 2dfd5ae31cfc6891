import { rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Exit, Failure } from '../../base/failure.ts';
import { discardStaged, makePrivateDir, writeAtomic } from '../../base/files.ts';
import { digest } from '../../base/ids.ts';
import { withLock } from '../../base/lock.ts';
import { readRecord } from '../../base/record.ts';
import { toBytes } from './bytes.ts';
import { enforce, scopesOf } from './enforce.ts';
import { Quarantine } from './repair.ts';
import type { Snapshot } from './scan.ts';
import { takeSnapshot } from './snapshot.ts';
import type { Territory } from './verdict.ts';

/** The same as a Territory, with ordinary strings for paths. */
export type GuardTarget = Territory;

/** One for each repository. It lives from the start of the first task to the end of the last. */
interface Baseline {
  version: 1;
  /** By sandbox name. */
  holders: Record<string, Territory>;
  /** By the root of each scope. */
  snapshots: Record<string, Snapshot>;
}

type Say = (message: string) => void;

function asTerritory({ worktree, gitDir, record, seesRecords }: GuardTarget): Territory {
  return {
    worktree: toBytes(worktree),
    gitDir: gitDir && toBytes(gitDir),
    record: record && toBytes(record),
    seesRecords,
  };
}

function withBaseline<T>(
  stateDir: string,
  target: GuardTarget,
  work: (baseline: Baseline, file: string) => Promise<T>,
) {
  const id = digest(target.gitDir ?? target.worktree);
  const file = join(stateDir, 'guard', `${id}.json`);
  return withLock(stateDir, `guard-${id}`, () => {
    makePrivateDir(dirname(file));
    discardStaged(file);
    const stored = readRecord<Baseline>(file, 1, (record) => Boolean(record.holders && record.snapshots));
    return work(stored ?? { version: 1, holders: {}, snapshots: {} }, file);
  });
}

/** Returns whether anything was undone, and throws if something could not be. */
async function restore(
  stateDir: string,
  baseline: Baseline,
  file: string,
  territory: Territory,
  say: Say,
): Promise<boolean> {
  const quarantine = new Quarantine(stateDir);
  const { undone, failed } = await enforce(territory, baseline.snapshots, quarantine, `${file}.merge-`);
  for (const sentence of undone) say(`git guard: ${sentence}.`);
  if (undone.length > 0) say(`git guard: what was taken out is saved in ${quarantine.folder}.`);
  if (failed.length > 0) {
    const fix = 'Run no git command there until you have put that right, then run "agor-sandbox gc".';
    throw new Failure(Exit.refused, `git guard: ${failed.slice(0, 3).join('; ')}.`, fix);
  }
  return undone.length > 0;
}

/** Starts guarding for a task. What another live task can already write to keeps its earlier snapshot. */
export function holdGuard(stateDir: string, name: string, target: GuardTarget): Promise<void> {
  return withBaseline(stateDir, target, async (baseline, file) => {
    const territory = asTerritory(target);
    const live = Object.values(baseline.holders).flatMap(scopesOf);
    for (const scope of scopesOf(territory))
      baseline.snapshots[scope.root] ??= takeSnapshot(scope, live, baseline.snapshots);
    baseline.holders[name] = territory;
    writeAtomic(file, JSON.stringify(baseline));
  });
}

/**
 * Undoes what a task, which may still be running, has done to git's metadata so far. True if there was anything, and
 * undefined if the task holds no guard.
 */
export function checkGuard(
  stateDir: string,
  name: string,
  target: GuardTarget,
  say: Say,
): Promise<boolean | undefined> {
  return withBaseline(stateDir, target, async (baseline, file) => {
    const territory = baseline.holders[name];
    return territory && restore(stateDir, baseline, file, territory, say);
  });
}

/** The last check, for a task whose sandbox is gone. */
export function releaseGuard(stateDir: string, name: string, target: GuardTarget, say: Say): Promise<void> {
  return withBaseline(stateDir, target, async (baseline, file) => {
    const territory = baseline.holders[name];
    if (!territory) return;
    await restore(stateDir, baseline, file, territory, say);
    delete baseline.holders[name];
    const inUse = new Set(Object.values(baseline.holders).flatMap((other) => scopesOf(other).map(({ root }) => root)));
    const snapshots = Object.fromEntries(Object.entries(baseline.snapshots).filter(([root]) => inUse.has(root)));
    if (inUse.size > 0) writeAtomic(file, JSON.stringify({ ...baseline, snapshots }));
    else rmSync(file, { force: true });
  });
}
