import { asFailure, Exit, Failure } from '../base/failure.ts';
import { warn } from '../base/output.ts';
import { shown } from '../base/table.ts';
import { listLeases } from '../lease/lease.ts';
import type { Settings } from '../settings/settings.ts';
import { detachFor } from './detach.ts';
import { endBox } from './end.ts';
import { type Box, isOver, KILLED, liveBoxes, withBoxes, writeBox } from './store/boxes.ts';
import { now } from './store/ids.ts';

/** What a keeper needs in order to see the settings that its caller saw. */
export interface Caller {
  settings: Settings;
  settingsArgv: string[];
  variables?: Record<string, string>;
}

export type Draft = Omit<Box, 'version' | 'state' | 'owner' | 'label' | 'createdAt'> & { label?: string };

/** The queued boxes whose turn has come, oldest first. Each goes by the limit that it was asked for with. */
function dueBoxes(boxes: Box[], active: number): Box[] {
  const due: Box[] = [];
  for (const box of boxes.toReversed())
    if (box.state === 'queued' && active + due.length < box.maxActive) due.push(box);
  return due;
}

/** A sandbox that could not be removed keeps its slot for as long as its lease stays. */
function activeCount(stateDir: string, boxes: Box[]): number {
  const leases = listLeases(stateDir).leases.filter(({ kind }) => kind === 'box');
  const admitted = boxes.filter((box) => box.state !== 'queued' && !isOver(box));
  const names = new Set([...leases.map(({ name }) => name), ...admitted.map(({ sandbox }) => sandbox)]);
  for (const { isApp, sandbox } of boxes) if (isApp) names.delete(sandbox);
  return names.size;
}

/** Clears up after keepers that died. After a restart of the host nobody else has. */
async function reap(stateDir: string): Promise<void> {
  for (const box of liveBoxes(stateDir).filter(isOver)) {
    // One box's damaged lease must not hold up the others.
    await endBox(stateDir, box.id, KILLED).catch((error) => warn(asFailure(error).message));
  }
}

/** How many more boxes may start now. Those that wait in the queue go first. */
export function freeSlots(stateDir: string, maxActive: number): number {
  const boxes = liveBoxes(stateDir);
  const active = activeCount(stateDir, boxes);
  return Math.max(0, maxActive - active - dueBoxes(boxes, active).length);
}

/** Gives each draft a label that no live box has. */
export function labelled(stateDir: string, drafts: Draft[]): (Draft & { label: string })[] {
  const live = liveBoxes(stateDir).filter((box) => !isOver(box));
  const taken = new Set(live.map(({ label }) => label));
  let number = 1;
  return drafts.map((draft) => {
    while (taken.has(`box-${number}`)) number++;
    const label = draft.label ?? `box-${number++}`;
    const holder = live.find((box) => box.label === label);
    if (!holder) return { ...draft, label };
    const fix = `Choose another, or run "agor-sandbox box stop ${holder.id}".`;
    throw new Failure(Exit.refused, `a live box already has the label "${shown(label)}".`, fix);
  });
}

async function startKeeper(
  { settings, settingsArgv, variables }: Caller,
  box: Omit<Box, 'state' | 'owner'>,
): Promise<void> {
  const keeper = await detachFor('_keep', settings, [...settingsArgv, '--backend', box.backend]);
  writeBox(settings.stateDir, { ...box, state: 'starting', owner: keeper.id, admittedAt: now() });
  await keeper.begin({ boxIds: [box.id], variables });
}

export function limitReached(maxActive: number): Failure {
  const fix =
    'Stop one ("agor-sandbox box list"), raise --max-active, or run "agor-sandbox gc" if one could not be removed.';
  return new Failure(Exit.refused, `the limit of ${maxActive} active boxes is reached.`, fix);
}

/** Starts as many boxes as the limit allows and queues the rest. `accept` may still refuse, by throwing. */
export async function admit(caller: Caller, drafts: Draft[], accept: (free: number) => void): Promise<void> {
  const { settings, settingsArgv, variables } = caller;
  const { stateDir } = settings;
  await reap(stateDir);
  await withBoxes(stateDir, async () => {
    const boxes = labelled(stateDir, drafts).map((draft) => ({ version: 1 as const, ...draft, createdAt: now() }));
    const free = drafts[0]?.isApp ? 1 : freeSlots(stateDir, drafts[0]?.maxActive ?? 0);
    accept(free);
    for (const box of boxes.slice(0, free)) await startKeeper(caller, box);
    const waiting = boxes.slice(free);
    if (waiting.length === 0) return;
    const queue = await detachFor('_queue', settings, settingsArgv);
    for (const box of waiting) writeBox(stateDir, { ...box, state: 'queued', owner: queue.id });
    await queue.begin({ boxIds: waiting.map(({ id }) => id), variables });
  });
}

/** Starts those of the boxes `ids` whose turn has come. False once none of them waits any more. */
export async function promote(caller: Caller, ids: string[]): Promise<boolean> {
  const { stateDir } = caller.settings;
  const look = () => {
    const boxes = liveBoxes(stateDir);
    const isOurs = (box: Box) => box.state === 'queued' && ids.includes(box.id);
    return { due: dueBoxes(boxes, activeCount(stateDir, boxes)).filter(isOurs), anyWaits: boxes.some(isOurs) };
  };
  await reap(stateDir);
  const { due, anyWaits } = look();
  if (due.length > 0) {
    await withBoxes(stateDir, async () => {
      for (const box of look().due) await startKeeper(caller, box);
    });
  }
  return anyWaits;
}
