import { join } from 'node:path';
import { asFailure, type Failure } from '../base/failure.ts';
import { listDir, writeAtomic } from '../base/files.ts';
import { withLock } from '../base/lock.ts';
import type { ProcessId } from '../base/processes.ts';
import { readRecord } from '../base/record.ts';
import type { SandboxPlan } from './plan.ts';

export interface Group extends ProcessId {
  /** Its members' descendants are ended too, even those that left the group. */
  tree?: boolean;
  /** How long it gets after SIGTERM. Without this it is killed at once. */
  graceMs?: number;
}

/** All that has to be undone for one sandbox. Each thing is written here before it is made. */
export interface Lease {
  version: 1;
  name: string;
  kind: 'task' | 'spare' | 'box';
  owner: ProcessId;
  createdAt: string;
  /** The real path of the directory that the sandbox works in. */
  worktree?: string;
  taskId?: string;
  /** The agent's state folder, which no other sandbox may use meanwhile. */
  stateFolder?: string;
  logFile?: string;
  groups: Group[];
  folders: string[];
  plan?: SandboxPlan;
  /** The backend's variables when the sandbox was made. */
  env?: Record<string, string>;
  /** The backend has been asked to create something. */
  created?: boolean;
  /** A teardown has begun, so nothing more may start. */
  closing?: boolean;
  spare?: { slot: string; fingerprint: string; ready: boolean; expiresAt: number };
}

export function leaseFile(stateDir: string, name: string): string {
  return join(stateDir, 'leases', `${name}.json`);
}

export function readLease(stateDir: string, name: string): Lease | undefined {
  return readRecord<Lease>(
    leaseFile(stateDir, name),
    1,
    (lease) =>
      lease.name === name &&
      lease.owner?.pid !== undefined &&
      Array.isArray(lease.groups) &&
      Array.isArray(lease.folders),
  );
}

export function writeLease(stateDir: string, lease: Lease): void {
  writeAtomic(leaseFile(stateDir, lease.name), JSON.stringify(lease));
}

/** Every change to a lease is made under its lock, and a teardown holds the lock from start to end. */
export function withLease<T>(
  stateDir: string,
  name: string,
  work: (lease: Lease | undefined) => T | Promise<T>,
): Promise<T> {
  return withLock(stateDir, `lease-${name}`, () => work(readLease(stateDir, name)));
}

/** One damaged lease does not hide the rest. */
export function listLeases(stateDir: string): { leases: Lease[]; damaged: Failure[] } {
  const leases: Lease[] = [];
  const damaged: Failure[] = [];
  for (const file of listDir(join(stateDir, 'leases')).filter((name) => name.endsWith('.json'))) {
    try {
      const lease = readLease(stateDir, file.slice(0, -'.json'.length));
      if (lease) leases.push(lease);
    } catch (error) {
      damaged.push(asFailure(error));
    }
  }
  return { leases, damaged };
}
