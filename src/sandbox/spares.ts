import { backendEnv } from '../base/host-env.ts';
import { digest } from '../base/ids.ts';
import { tryLstat } from '../base/paths.ts';
import { identify, isAlive, signal } from '../base/processes.ts';
import { openPort } from '../gate/port.ts';
import { LeaseHandle } from '../lease/handle.ts';
import { type HeldTransport, type Lease, listLeases, withLease, writeLease } from '../lease/lease.ts';
import type { Owned } from '../lease/owner.ts';
import { guaranteeTeardown, type LeaseDetails } from '../lease/owner.ts';
import type { Plan } from '../model/plan.ts';
import { valuesOf } from '../model/secrets.ts';
import type { NextJob } from './standby.ts';
import type { Summary } from './summary.ts';

/** What a spare's keeper is told. */
export interface SpareOrder {
  stateDir: string;
  plan: Plan;
  worktree?: string;
  /** The agent folder that it is for. A newer spare for the same slot replaces an older one. */
  slot: string;
  fingerprint: string;
  lifeMs: number;
  job: NextJob;
  /** The sandbox of the turn that ordered it, which is being removed. */
  follows: string;
  about: Pick<Summary, 'user' | 'userName' | 'tool' | 'repo' | 'branch'>;
}

/** Equal for two plans only if a sandbox made from one is what the other would have made. */
export function fingerprint(plan: Plan, stamp: string): string {
  const { mounts, copies, guest } = plan;
  // A removal names things by digests of the sandbox's name.
  const made = { ...plan, remove: undefined };
  // A branch that was deleted and made again has the same path, but a running VM would still show the old folder.
  const folders = mounts.map(({ path, source = path }) =>
    source.startsWith(plan.runDir) ? undefined : tryLstat(source),
  );
  const copied = Object.keys(copies).map(tryLstat);
  const identities = [
    folders.map((stats) => [stats?.ino, stats?.birthtimeMs]),
    copied.map((stats) => [stats?.ino, stats?.mtimeMs]),
  ];
  const text = JSON.stringify([
    made,
    stamp,
    identities,
    Object.entries(backendEnv())
      .filter(([name]) => name.startsWith('ACQ_'))
      .sort(),
  ]);
  return digest(
    text.replaceAll(plan.name, '').replaceAll(`:${guest.channel?.port}`, ''),
    ...valuesOf(plan.create.flatMap(({ stdin }) => stdin ?? [])),
  );
}

function isClaimable(lease: Lease | undefined, wanted: string): lease is Lease {
  const spare = lease?.kind === 'spare' && !lease.closing && isAlive(lease.owner) ? lease.spare : undefined;
  return spare?.ready === true && spare.fingerprint === wanted && spare.expiresAt > Date.now();
}

/** Makes this process the owner of a waiting spare, if one matches. The lease's lock lets only one task win it. */
export async function claimSpare(
  stateDir: string,
  wantedPlan: Plan,
  stamp: string,
  details: Pick<LeaseDetails, 'taskId' | 'logFile' | 'stateFolder'>,
): Promise<(Owned & { plan: Plan; held?: HeldTransport }) | undefined> {
  const wanted = fingerprint(wantedPlan, stamp);
  for (const { name, plan, spare } of listLeases(stateDir).leases.filter((lease) => isClaimable(lease, wanted))) {
    const close = await withLease(stateDir, name, async (lease) => {
      if (!isClaimable(lease, wanted)) return undefined;
      const tearDown = await guaranteeTeardown(stateDir, name);
      writeLease(stateDir, { ...lease, ...details, kind: 'task', owner: identify(process.pid), spare: undefined });
      return tearDown;
    });
    if (!close || !plan) continue;
    if (plan.guest.channel) await openPort(plan.runDir, plan.guest.channel.port);
    return { lease: new LeaseHandle(stateDir, name), close, plan, held: spare?.held };
  }
  return undefined;
}

/**
 * For a sandbox whose lease names this agent folder. A keeper writes its lease and then looks for such a one, so no
 * spare stays beside it. Each keeper removes its own, so nothing is waited for.
 */
export function dismissSpares(stateDir: string, folder: string | undefined): void {
  for (const { spare, owner } of folder === undefined ? [] : listLeases(stateDir).leases) {
    if (spare?.slot === folder && isAlive(owner)) signal(owner.pid, 'SIGTERM');
  }
}
