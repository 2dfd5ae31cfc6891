import { setTimeout as sleep } from 'node:timers/promises';
import { environmentOf, groupMembers, inspectProcess, isAlive, type ProcessInfo, signal } from '../base/processes.ts';
import type { Group } from './lease.ts';

const DYING_MS = 10_000;

export const GROUP_VARIABLE = 'AGOR_SANDBOX_GROUP';

/** None if the group has ended. A stranger's may then get its id, and lose its leader too. */
function members({ pid, started, mark, tree }: Group): ProcessInfo[] {
  const leader = inspectProcess(pid);
  if (leader ? leader.started !== started : !signal(-pid, 0)) return [];
  const found = groupMembers([pid], tree === true);
  const isMarked = (member: ProcessInfo) =>
    member.group === pid && environmentOf(member.pid).includes(`${GROUP_VARIABLE}=${mark}`);
  return leader || found.some(isMarked) ? found : [];
}

/** Needs no new process, so it works when the group has taken the last that this user may have. */
export function killGroupNow(group: Group): void {
  for (const { pid } of members(group)) signal(pid, 'SIGKILL');
}

async function untilGone(processes: ProcessInfo[], ms: number): Promise<boolean> {
  for (const deadline = Date.now() + ms; processes.some(isAlive); await sleep(3))
    if (Date.now() > deadline) return false;
  return true;
}

/** Ends a process group and waits until it is gone. False if a member will not die. */
export async function stopGroup(group: Group): Promise<boolean> {
  const asked = members(group);
  if (asked.length === 0) return true;
  if (group.graceMs !== undefined) {
    signal(-group.pid, 'SIGTERM');
    await untilGone(asked, group.graceMs);
  }
  const isThere = group.graceMs === undefined || members(group).length > 0;
  // Stopped processes cannot fork while they are being counted.
  if (isThere && group.tree) signal(-group.pid, 'SIGSTOP');
  const doomed = [...members(group), ...asked.filter(isAlive)];
  if (isThere) signal(-group.pid, 'SIGKILL');
  for (const { pid } of doomed.filter(isAlive)) signal(pid, 'SIGKILL');
  return untilGone(doomed, DYING_MS);
}
