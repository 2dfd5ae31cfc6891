import { groupMembers, inspectProcess, isAlive, isFromThisBoot, type ProcessInfo, signal } from '../base/processes.ts';
import { sleep } from '../base/time.ts';
import type { Group } from './lease.ts';

const DYING_MS = 10_000;

/** The system does not reuse a group's id while any member lives, so members without a leader are still ours. */
function isOurs(group: Group): boolean {
  if (!signal(-group.pid, 0)) return false;
  const leader = inspectProcess(group.pid);
  return leader ? leader.started === group.started : isFromThisBoot(group);
}

function members(group: Group): ProcessInfo[] {
  return isOurs(group) ? groupMembers([group.pid], group.tree === true) : [];
}

async function untilGone(processes: ProcessInfo[], ms: number): Promise<boolean> {
  for (const deadline = Date.now() + ms; processes.some(isAlive); await sleep(3))
    if (Date.now() > deadline) return false;
  return true;
}

/** Ends a process group and waits until it is gone. False if a member will not die. */
export async function stopGroup(group: Group): Promise<boolean> {
  const asked = group.graceMs === undefined ? [] : members(group);
  if (asked.length > 0) {
    signal(-group.pid, 'SIGTERM');
    await untilGone(asked, group.graceMs ?? 0);
  }
  // Stopped processes cannot fork while they are being counted.
  if (group.tree && isOurs(group)) signal(-group.pid, 'SIGSTOP');
  const doomed = [...members(group), ...asked.filter(isAlive)];
  if (isOurs(group)) signal(-group.pid, 'SIGKILL');
  for (const { pid } of doomed.filter(isAlive)) signal(pid, 'SIGKILL');
  return untilGone(doomed, DYING_MS);
}
