import { Exit, Failure } from '../../base/failure.ts';
import { table } from '../../base/table.ts';
import { type Box, readBox } from '../../boxes/store/boxes.ts';
import { type Listing, readEach } from '../../boxes/store/folders.ts';
import type { FanoutPlan } from '../../boxes/store/plans.ts';
import { type Run, readRun } from '../../boxes/store/runs.ts';
import { boxView, runView, updatedAt } from './views.ts';

export interface Item {
  position: number;
  box: Box;
  run?: Run;
}

export function readItems(stateDir: string, plan: FanoutPlan): Listing<Item> {
  return readEach(plan.boxIds, (id) => {
    const box = readBox(stateDir, id);
    if (!box) throw new Failure(Exit.setup, `the record of ${id}, a box of ${plan.id}, is missing.`, 'Start it again.');
    const run = box.work && readRun(stateDir, { boxId: id, id: box.work.runId });
    return { position: plan.boxIds.indexOf(id), box, run };
  });
}

export function planView(stateDir: string, plan: FanoutPlan, items: Item[]) {
  const views = (wanted: (box: Box) => boolean) =>
    items
      .filter(({ box }) => wanted(box))
      .map(({ position, box, run }) => ({ position, ...boxView(box), run: run ? runView(stateDir, run) : null }));
  return {
    id: plan.id,
    requested_count: plan.boxIds.length,
    effective_limits: { global_active_limit: plan.maxActive },
    directory: plan.directory,
    base: plan.base,
    command: plan.command,
    admitted: views((box) => box.admittedAt !== undefined),
    queued: views((box) => box.state === 'queued'),
    dropped: views((box) => box.admittedAt === undefined && box.state !== 'queued'),
    created_at: plan.createdAt,
    updated_at: [plan.createdAt, ...items.map(({ box }) => updatedAt(box))].sort().at(-1),
  };
}

/** A box with a command is as far as its run is. */
export function progressOf({ box, run }: Item): string {
  if (!run) return box.state;
  return run.state === 'admitted' ? 'running' : run.state;
}

function noteOf({ box, run }: Item): string {
  if (box.state === 'queued') return `the limit of ${box.maxActive} active boxes is reached`;
  return box.ending?.failure?.what ?? run?.reason ?? '';
}

export function planText(plan: FanoutPlan, items: Item[]): string {
  const admitted = items.filter(({ box }) => box.admittedAt).length;
  const queued = items.filter(({ box }) => box.state === 'queued').length;
  const rows = items.map((item) => {
    const { box, run } = item;
    return [
      box.id,
      box.label,
      progressOf(item),
      ...(plan.command.length > 0 ? [run?.exitStatus, run?.id] : []),
      noteOf(item),
    ];
  });
  const head = ['BOX', 'LABEL', 'STATE', ...(plan.command.length > 0 ? ['EXIT', 'RUN'] : []), 'NOTE'];
  return `${plan.id}: ${admitted} admitted, ${queued} queued, of ${plan.boxIds.length}\n${table([head, ...rows])}`;
}
