import { setTimeout as sleep } from 'node:timers/promises';
import { Exit } from '../base/failure.ts';
import { Log } from '../base/log.ts';
import { warn } from '../base/output.ts';
import { isAlive } from '../base/processes.ts';
import { readLease } from '../lease/lease.ts';
import { teardown } from '../sandbox/teardown.ts';
import { type Box, END_STATES, type Ending, isOver, KILLED, readBox, updateBox } from './store/boxes.ts';
import { now } from './store/ids.ts';
import { listRuns } from './store/runs.ts';

const EXIT_MS = 30_000;

/** Records why a box ends, unless that is known already. From here on it cannot be promoted or used. */
export function markEnding(stateDir: string, id: string, ending: Ending): Promise<Box> {
  return updateBox(stateDir, id, (box) => {
    if (box.ending) return undefined;
    if (box.state !== 'queued') return { state: 'stopping', ending };
    const reason = ending.reason === 'requested' ? 'dequeued' : ending.reason;
    return { state: END_STATES[reason], ending: { ...ending, reason }, endedAt: now() };
  });
}

/** Removes a box's sandbox and closes its record. Several processes may do so at once; the first reason counts. */
export async function endBox(stateDir: string, id: string, ending: Ending): Promise<void> {
  const { sandbox, logFile } = await markEnding(stateDir, id, ending);
  const { result, messages } = await teardown(stateDir, sandbox);
  const log = new Log(logFile);
  for (const message of messages) log.note(message);
  const whyKept = result === 'kept' ? messages.pop() : undefined;
  await updateBox(stateDir, id, (box) => {
    if (box.endedAt && messages.length === 0 && whyKept === box.whyKept) return undefined;
    const warnings = [...new Set([...(box.warnings ?? []), ...messages])];
    return { state: END_STATES[(box.ending ?? ending).reason], endedAt: box.endedAt ?? now(), warnings, whyKept };
  });
}

/** Returns once the box's keeper and supervisors have exited too, so that every record is final. */
export async function untilQuiet(stateDir: string, box: Box): Promise<Box> {
  // A box that never left the queue is owned by a process that serves others too.
  const owners = [...(box.admittedAt ? [box] : []), ...listRuns(stateDir, box.id).found].map(({ owner }) => owner);
  for (const deadline = Date.now() + EXIT_MS; owners.some(isAlive) && Date.now() < deadline; ) await sleep(10);
  return readBox(stateDir, box.id) ?? box;
}

export async function stopBox(stateDir: string, box: Box): Promise<Box> {
  await endBox(stateDir, box.id, isOver(box) ? KILLED : { reason: 'requested' });
  return untilQuiet(stateDir, readBox(stateDir, box.id) ?? box);
}

/** Passes on what the teardown said. The exit code tells whether the sandbox is gone. */
export function reportStop(stateDir: string, box: Box): number {
  for (const warning of box.warnings ?? []) warn(warning);
  if (!readLease(stateDir, box.sandbox)) return 0;
  warn(box.whyKept ?? `sandbox ${box.sandbox} is not removed yet. Run "agor-sandbox gc".`);
  return Exit.sandbox;
}
