import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { tryLstat } from '../../base/paths.ts';
import { boxIds } from './boxes.ts';
import { storeFolder } from './folders.ts';
import { listPlans, planFile } from './plans.ts';
import { runsFolder } from './runs.ts';

const KEEP_MS = 14 * 86_400_000;

/** Drops the records and output of boxes that ended long ago. A plan's go together. Worktrees are never touched. */
export function expireOld(stateDir: string): void {
  const fileOf = (id: string) => join(storeFolder(stateDir, 'ended'), `${id}.json`);
  const isOld = (id: string) => Date.now() - (tryLstat(fileOf(id))?.mtimeMs ?? Date.now()) > KEEP_MS;
  const old = new Set(boxIds(stateDir, 'ended').filter(isOld));
  if (old.size === 0) return;
  for (const plan of listPlans(stateDir).found) {
    if (plan.boxIds.every((id) => old.has(id))) rmSync(planFile(stateDir, plan.id), { force: true });
    else for (const id of plan.boxIds) old.delete(id);
  }
  for (const id of old) {
    rmSync(runsFolder(stateDir, id), { recursive: true, force: true });
    rmSync(fileOf(id), { force: true });
  }
}
