import { checkGuard } from '../workspace/guard/guard.ts';
import { type Lease, listLeases } from './lease.ts';

/**
 * Runs the git guard for the unfinished leases that `matches` picks, before the host reads or runs git where their
 * tasks can write. True if anything was undone.
 */
export async function guardLive(
  stateDir: string,
  say: (message: string, lease: Lease) => void,
  matches: (lease: Lease) => boolean = () => true,
): Promise<boolean> {
  const checked = new Set<string>();
  let undone = false;
  for (const lease of listLeases(stateDir).leases) {
    const guard = lease.plan?.guard;
    if (!guard || lease.kind === 'spare' || !matches(lease) || checked.has(JSON.stringify(guard))) continue;
    const found = await checkGuard(stateDir, lease.name, guard, (message) => say(message, lease));
    // Tasks in one worktree share their snapshots, so one check serves them all.
    if (found !== undefined) checked.add(JSON.stringify(guard));
    undone ||= found === true;
  }
  return undone;
}
