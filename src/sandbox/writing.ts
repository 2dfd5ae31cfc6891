import { readlinkSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { errorText } from '../base/failure.ts';
import { listDir } from '../base/files.ts';
import type { Say } from '../base/output.ts';
import { tryLstat } from '../base/paths.ts';
import type { LeaseHandle } from '../lease/handle.ts';
import type { Bind, Plan } from '../model/plan.ts';
import { debug } from '../protocol/debug.ts';
import { baselineId } from '../repo/guard/baseline.ts';
import { holdGuard, releaseGuard } from '../repo/guard/guard.ts';
import { adoptRecords, makePrivateRecords, nestedRecords } from '../repo/records.ts';

/* A writer is a task, or one command of a box. The git guard watches a repository for as long as it has one. */

const GIT_VIEW = '/run/agor-sandbox/git';

function recordsFolder({ runDir }: Plan, holder = ''): string {
  return join(runDir, 'records', holder);
}

/**
 * A task repairs the repository before its teardown, unless `exec` has entered it and may still be writing.
 * Whichever of the two comes first settles it. Returns that one.
 */
export function firstOf({ runDir }: Plan, event: 'entered' | 'ended'): string {
  const mark = join(runDir, 'entered-or-ended');
  try {
    symlinkSync(event, mark);
    return event;
  } catch {
    return tryLstat(mark) ? readlinkSync(mark) : event;
  }
}

/** The name under which the guard knows a job. A task has its sandbox's. */
export function holderOf({ name }: Plan, jobId: string): string {
  return jobId === 'task' ? name : `${name}.${jobId}`;
}

/** Takes the guard's baseline, before anything of the writer's runs. `makeBinds` makes what its job must mount. */
export async function beginWriting(lease: LeaseHandle, plan: Plan, holder: string) {
  const { guard } = plan;
  if (!guard) return undefined;
  const { gitDir, worktree, record, seesRecords } = guard;
  const nested = gitDir ? nestedRecords(gitDir, worktree) : [];
  await holdGuard(lease.stateDir, holder, { ...guard, nested });
  // A teardown marks the lease and then reads the baseline, so whichever of us comes second sees the other.
  if (!lease.isOpen()) {
    await releaseGuard(lease.stateDir, { id: baselineId(guard), holder }, debug);
    throw lease.removed();
  }
  const makeBinds = (): Bind[] => {
    if (gitDir === undefined || seesRecords) return [];
    makePrivateRecords(recordsFolder(plan, holder), gitDir, [...(record ? [record] : []), ...nested], GIT_VIEW);
    return [
      { source: gitDir, path: GIT_VIEW, readOnly: true },
      { source: recordsFolder(plan, holder), path: join(gitDir, 'worktrees'), readOnly: false },
      ...nested.map((path) => ({ path, readOnly: false })),
    ];
  };
  return { makeBinds };
}

/** For a writer whose processes are gone. A sandbox's name stands for all of its writers. */
export async function endWriting(
  stateDir: string,
  plan: Plan,
  holder: string,
  say: Say,
  mayReturn = false,
): Promise<void> {
  const { guard } = plan;
  if (!guard) return;
  const { gitDir, worktree } = guard;
  const adopt = (name: string) => {
    try {
      return gitDir ? adoptRecords(recordsFolder(plan, name), gitDir, worktree) : [];
    } catch (error) {
      say(
        `a worktree that was made in the sandbox has lost its record (${errorText(error)}). Its files and branch stay.`,
      );
      return [];
    }
  };
  const adopted = (holder === plan.name ? listDir(recordsFolder(plan)) : [holder]).flatMap(adopt);
  await releaseGuard(stateDir, { id: baselineId(guard), holder, adopted, mayReturn }, say);
}
