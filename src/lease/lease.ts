import { rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as z from 'zod/mini';
import { asFailure, Exit, Failure } from '../base/failure.ts';
import { discardStaged, listDir, makePrivateDir, writeAtomic } from '../base/files.ts';
import { tryLstat } from '../base/paths.ts';
import { optionalText, processSchema, readRecord, textList, textMap } from '../base/record.ts';
import { COPY_KINDS, copiesOf, copyFile, dropCopy, readWithCopy, writeCopy } from '../model/copies.ts';
import { withLock } from '../model/lock.ts';
import type { Plan } from '../model/plan.ts';

const groupSchema = z.object({
  ...processSchema.shape,
  /** Its members' descendants are ended too, even those that left the group. */
  tree: z.optional(z.boolean()),
  /** Its members have this value in GROUP_VARIABLE, which tells them from strangers once the leader is gone. */
  mark: optionalText,
  /** How long it gets after SIGTERM. Without this it is killed at once. */
  graceMs: z.optional(z.number()),
});

/** The transport that a spare's keeper has started ahead. Only a job with the same key can use it. */
const heldSchema = z.object({ ...groupSchema.shape, key: z.string() });

const spareSchema = z.object({
  /** The agent folder that it has mounted. */
  slot: z.string(),
  fingerprint: z.string(),
  /** It can be claimed. */
  ready: z.boolean(),
  /** Its guest has done all that it can do ahead. */
  isLoaded: z.optional(z.boolean()),
  expiresAt: z.number(),
  held: z.optional(heldSchema),
  /** Whom it waits for, as `ps` says. */
  about: z.optional(
    z.object({
      user: optionalText,
      userName: optionalText,
      tool: optionalText,
      repo: optionalText,
      branch: optionalText,
    }),
  ),
});

/** What a teardown needs of a plan. Nothing else in one may keep a sandbox from being removed. */
const removablePlan = z.object({ name: z.string(), runDir: z.string(), folders: textList, env: textMap });

const leaseSchema = z.object({
  version: z.literal(1),
  name: z.string(),
  kind: z.enum(['task', 'spare', 'box']),
  owner: processSchema,
  createdAt: z.string(),
  /** The real path of the directory that the sandbox works in. */
  worktree: optionalText,
  taskId: optionalText,
  /** The agent's folder, which no other sandbox may use meanwhile. */
  stateFolder: optionalText,
  /** The same for single commands of a box, each for as long as the process that runs it lives. */
  lent: z.optional(z.array(z.object({ folder: z.string(), owner: processSchema }))),
  logFile: optionalText,
  groups: z.array(groupSchema),
  folders: textList,
  plan: z.optional(z.custom<Plan>((plan) => removablePlan.safeParse(plan).success)),
  /** The backend's variables when the sandbox was made. */
  env: z.optional(textMap),
  /** The backend has been asked to create something. */
  created: z.optional(z.boolean()),
  /** A teardown has begun, so nothing more may start. */
  closing: z.optional(z.boolean()),
  /** When a teardown last failed. */
  failedAt: z.optional(z.number()),
  spare: z.optional(spareSchema),
});

export type Group = z.infer<typeof groupSchema>;
export type HeldTransport = z.infer<typeof heldSchema>;
/** All that has to be undone for one sandbox. Each thing is written here before it is made. */
export type Lease = z.infer<typeof leaseSchema>;

export function leasesDir(stateDir: string): string {
  return join(stateDir, 'leases');
}

export function leaseFile(stateDir: string, name: string): string {
  return join(leasesDir(stateDir), `${name}.json`);
}

function readFrom(file: string, name: string): Lease | undefined {
  return readRecord(file, leaseSchema, { isRight: (lease) => lease.name === name });
}

/** It is empty before the first write and during the last step of a teardown. */
function readCopy(stateDir: string, name: string): Lease | undefined {
  try {
    return readFrom(copyFile(stateDir, name, 'lease'), name);
  } catch {
    return undefined;
  }
}

export function readLease(stateDir: string, name: string): Lease | undefined {
  const fix = `Check that sandbox ${name} is gone (docs/troubleshooting.md says how), then delete this file.`;
  return readWithCopy(
    () => readFrom(leaseFile(stateDir, name), name),
    () => readCopy(stateDir, name),
    (what) => new Failure(Exit.setup, what, fix),
  );
}

export function hasLease(stateDir: string, name: string): boolean {
  return tryLstat(leaseFile(stateDir, name)) !== undefined || readCopy(stateDir, name) !== undefined;
}

export function writeLease(stateDir: string, lease: Lease): void {
  const [file, text] = [leaseFile(stateDir, lease.name), JSON.stringify(lease)];
  makePrivateDir(dirname(file));
  writeAtomic(file, text);
  writeCopy(copyFile(stateDir, lease.name, 'lease'), text);
}

export function dropLease(stateDir: string, name: string): void {
  for (const kind of COPY_KINDS) dropCopy(copyFile(stateDir, name, kind));
  discardStaged(leaseFile(stateDir, name));
  rmSync(leaseFile(stateDir, name), { force: true });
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
  const names = listDir(leasesDir(stateDir)).flatMap((file) => /^(.*)\.json$/.exec(file)?.[1] ?? []);
  for (const name of new Set([...names, ...copiesOf(stateDir, 'lease')])) {
    try {
      const lease = readLease(stateDir, name);
      if (lease) leases.push(lease);
    } catch (error) {
      damaged.push(asFailure(error));
    }
  }
  return { leases, damaged };
}
