import { dirname } from 'node:path';
import { Exit, Failure } from '../../base/failure.ts';
import { warn } from '../../base/output.ts';
import { contains, isDirectory, realPath } from '../../base/paths.ts';
import { lastWords } from '../../base/spawn.ts';
import { shown } from '../../base/table.ts';
import { findPlan } from '../../boxes/find.ts';
import { type Box, isOver } from '../../boxes/store/boxes.ts';
import type { FanoutPlan } from '../../boxes/store/plans.ts';
import { listLeases } from '../../lease/lease.ts';
import { git } from '../../repo/git.ts';
import { disarm } from '../../repo/guard/disarm.ts';
import type { Invocation } from '../../settings/settings.ts';

import { readItems } from './plan-view.ts';
import { answer } from './text.ts';

/** Runs git and returns what it printed. */
type Git = (cwd: string, ...args: string[]) => Promise<string>;

/** What would be lost with this box's worktree and branch. The plan's other branches go too, so they keep nothing. */
async function unsavedIn(
  { id, branch = id, directory }: Box,
  boxes: Box[],
  plan: FanoutPlan,
  run: Git,
): Promise<string[]> {
  const exists = isDirectory(directory);
  const status =
    exists && (await run(directory, 'status', '--porcelain', '--untracked-files=normal', '--ignore-submodules=none'));
  const tips = [`refs/heads/${branch}`, ...(exists ? [await run(directory, 'rev-parse', 'HEAD')] : [])];
  const kept = [
    ...boxes.map((each) => `--exclude=${each.branch ?? each.id}`),
    '--branches',
    '--remotes',
    '--tags',
    'HEAD',
    plan.base,
  ];
  const commits = await run(plan.directory, 'rev-list', '--count', '--ignore-missing', ...tips, '--not', ...kept);
  return [
    ...(status ? ['uncommitted changes'] : []),
    ...(commits === '0' ? [] : [`${commits} unmerged commit${commits === '1' ? '' : 's'}`]),
  ];
}

/** Removes a plan's worktrees and branches: all of them, or none. */
export async function planClean({ settings, flags, words: [id = ''] }: Invocation): Promise<number> {
  const { stateDir } = settings;
  const plan = findPlan(stateDir, id);
  const { found, damaged } = readItems(stateDir, plan);
  if (damaged[0]) throw damaged[0];
  const boxes = found.map(({ box }) => box);
  const { leases } = listLeases(stateDir);
  const live = boxes.find(
    (box) => !isOver(box) || leases.some(({ worktree = '' }) => contains(box.directory, worktree)),
  );
  if (live) {
    const fix = `Wait for it, or run "agor-sandbox box plans cancel ${plan.id}".`;
    throw new Failure(Exit.refused, `a sandbox is still at work in the worktree of ${shown(live.label)}.`, fix);
  }
  if (!isDirectory(plan.directory)) {
    const fix = `Move it back, or delete the worktrees yourself: ${dirname(boxes[0]?.directory ?? '')} has them.`;
    throw new Failure(Exit.input, `the repository ${shown(plan.directory)} is gone.`, fix);
  }
  const disarming = await disarm(stateDir, [realPath(plan.directory)], warn);
  const run: Git = async (cwd, ...args) => {
    const result = await git(args, cwd, { disarming, timeoutMs: 600_000 });
    if (result.code === 0) return result.stdout.trim();
    throw new Failure(
      Exit.input,
      `"git ${args[0]}" failed in ${shown(cwd)}: ${lastWords(result)}.`,
      'Put that right, and try again.',
    );
  };

  const losses: string[] = [];
  for (const box of flags.force ? [] : boxes) {
    const unsaved = await unsavedIn(box, boxes, plan, run);
    if (unsaved.length > 0) losses.push(`${shown(box.label)} (branch ${box.branch}) has ${unsaved.join(' and ')}`);
  }
  if (losses.length > 0) {
    throw new Failure(
      Exit.refused,
      `nothing was removed: ${losses.join('; ')}.`,
      'Merge what you want to keep, then add --force.',
    );
  }
  const worktrees = (await run(plan.directory, 'worktree', 'list', '--porcelain', '-z')).split('\0');
  const removed = [];
  for (const { id, branch = id, label, directory } of boxes) {
    const hasWorktree = worktrees.includes(`worktree ${directory}`);
    if (hasWorktree) await run(plan.directory, 'worktree', 'remove', '--force', directory);
    const commit = await run(plan.directory, 'for-each-ref', '--format=%(objectname)', `refs/heads/${branch}`);
    if (commit) await run(plan.directory, 'branch', '-D', branch);
    if (hasWorktree || commit) removed.push({ box_id: id, label, branch, directory, commit: commit || null });
  }
  const lines = removed.map(
    ({ branch, label, commit }) => `Removed ${shown(label)}: ${branch}${commit ? ` (was ${commit.slice(0, 12)})` : ''}`,
  );
  answer(settings, { plan_id: plan.id, removed }, lines.join('\n') || 'Nothing was left to remove.');
  return 0;
}
