import { groupMembers, hasVariable, inspectProcess, isAlive, type ProcessInfo, signal } from '../base/processes.ts';
import { sleep } from '../base/time.ts';
import type { Group } from './lease.ts';

const DYING_MS = 10_000;

export const GROUP_VARIABLE = 'AGOR_SANDBOX_GROUP';

/** Once a group has ended, a stranger's may get its id, and then lose its leader too. */
function isOurs({ pid, started, mark }: Group): boolean {
  if (!signal(-pid, 0)) return false;
  const leader = inspectProcess(pid);
  if (leader) return leader.started === started;
  return groupMembers([pid], false).some((member) => hasVariable(member.pid, `${GROUP_VARIABLE}=${mark}`));
}

/** Needs no new process, so it works when the group has taken the last that this user may have. */
export function killGroupNow(group: Group): void {
  for (const { pid } of members(group)) signal(pid, 'SIGKILL');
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
