import { backendEnv, inheritedEnv } from '../base/host-env.ts';
import { digest } from '../base/ids.ts';
import { ownProgram } from '../base/package.ts';
import { tryLstat } from '../base/paths.ts';
import { identify, isAlive } from '../base/processes.ts';
import { startDetached } from '../base/spawn.ts';
import { openPort } from '../gate/port.ts';
import { LeaseHandle } from '../lease/handle.ts';
import { type Lease, listLeases, withLease, writeLease } from '../lease/lease.ts';
import { guaranteeTeardown, type LeaseDetails } from '../lease/owner.ts';
import type { SandboxPlan } from '../model/plan.ts';

/** What prewarm-main.ts reads from stdin. */
export interface SpareOrder {
  stateDir: string;
  plan: SandboxPlan;
  key?: string;
  worktree?: string;
  /** Who it is for. A newer spare for the same slot replaces an older one. */
  slot: string;
  fingerprint: string;
  lifeMs: number;
}

/** Equal for two plans only if a sandbox made from one is what the other would have made. */
export function fingerprint(plan: SandboxPlan, key: string | undefined): string {
  const { mounts, copies, guest } = plan;
  // A removal names things by digests of the sandbox's name.
  const made = { ...plan, remove: undefined };
  // A branch that was deleted and made again has the same path, but a running VM would still show the old folder.
  const folders = mounts.map(({ path }) => (path.startsWith(plan.runDir) ? undefined : tryLstat(path)));
  const copied = Object.keys(copies).map(tryLstat);
  const identities = [
    folders.map((stats) => [stats?.ino, stats?.birthtimeMs]),
    copied.map((stats) => [stats?.ino, stats?.mtimeMs]),
  ];
  const text = JSON.stringify([
    made,
    identities,
    Object.entries(backendEnv())
      .filter(([name]) => name.startsWith('ACQ_'))
      .sort(),
  ]);
  return digest(text.replaceAll(plan.name, '').replaceAll(`:${guest.channel?.port}`, ''), key ?? '');
}

function isClaimable(lease: Lease | undefined, wanted: string): lease is Lease {
  const spare = lease?.kind === 'spare' && !lease.closing && isAlive(lease.owner) ? lease.spare : undefined;
  return spare?.ready === true && spare.fingerprint === wanted && spare.expiresAt > Date.now();
}

/** Makes this process the owner of a waiting spare, if one matches. The lease's lock lets only one task win it. */
export async function claimSpare(
  stateDir: string,
  wanted: string,
  details: Pick<LeaseDetails, 'taskId' | 'logFile' | 'stateFolder'>,
): Promise<{ lease: LeaseHandle; plan: SandboxPlan } | undefined> {
  for (const { name, plan } of listLeases(stateDir).leases.filter((lease) => isClaimable(lease, wanted))) {
    const won = await withLease(stateDir, name, async (lease) => {
      if (!isClaimable(lease, wanted)) return false;
      await guaranteeTeardown(stateDir, name);
      writeLease(stateDir, { ...lease, ...details, kind: 'task', owner: identify(process.pid), spare: undefined });
      return true;
    });
    if (!won || !plan) continue;
    if (plan.guest.channel) await openPort(plan.runDir, plan.guest.channel.port);
    return { lease: new LeaseHandle(stateDir, name), plan };
  }
  return undefined;
}

/** Starts the keeper that creates a spare and removes it when its time is up. */
export async function orderSpare(order: SpareOrder): Promise<void> {
  const keeper = await startDetached(ownProgram('spare'), { env: inheritedEnv() });
  await new Promise<void>((resolve) => keeper.stdin.end(JSON.stringify(order), () => resolve()));
}
