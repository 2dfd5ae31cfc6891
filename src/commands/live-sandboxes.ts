import { stateDirsOf } from '../agor/config.ts';
import { type Lease, listLeases } from '../lease/lease.ts';
import { readSummary, type Summary } from '../sandbox/summary.ts';
import type { Invocation } from '../settings/settings.ts';

export interface LiveSandbox {
  stateDir: string;
  lease: Lease;
  summary: Partial<Summary>;
}

function summaryOf({ name, taskId, plan, logFile, spare }: Lease): Partial<Summary> {
  return { name, task: taskId, backend: plan?.backend, ...spare?.about, ...(logFile && readSummary(logFile)) };
}

/** Those of this command's state directory and of Agor's launches, oldest first. */
export async function liveSandboxes(invocation: Invocation): Promise<LiveSandbox[]> {
  const inside = (stateDir: string) =>
    listLeases(stateDir).leases.map((lease) => ({ stateDir, lease, summary: summaryOf(lease) }));
  const all = (await stateDirsOf(invocation)).flatMap(inside);
  return all.sort((a, b) => a.lease.createdAt.localeCompare(b.lease.createdAt));
}
