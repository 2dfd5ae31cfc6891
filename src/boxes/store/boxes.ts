import { renameSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod/mini';
import { Exit, Failure } from '../../base/failure.ts';
import { makePrivateDir, writeAtomic } from '../../base/files.ts';
import { optionalText, processSchema, readRecord, textList } from '../../base/record.ts';
import { portSchema } from '../../model/apps.ts';
import { withLock } from '../../model/lock.ts';
import { idsIn, type Listing, readEach, readOwned, storeFolder } from './folders.ts';

/** Each reason for which a box ends, and the state that it ends in. */
export const END_STATES = {
  requested: 'stopped',
  ttl: 'stopped',
  finished: 'stopped',
  dequeued: 'cancelled',
  error: 'failed',
  removed: 'lost',
  killed: 'lost',
} as const;

const endingSchema = z.object({
  reason: z.enum(Object.keys(END_STATES) as (keyof typeof END_STATES)[]),
  failure: z.optional(z.object({ exitCode: z.number(), what: z.string(), fix: z.string() })),
});

const workSchema = z.object({ runId: z.string(), command: textList, timeoutMs: z.optional(z.number()) });

const boxSchema = z.object({
  version: z.literal(1),
  id: z.string(),
  label: z.string(),
  state: z.enum(['queued', 'starting', 'running', 'stopping', ...Object.values(END_STATES)]),
  /** Its keeper, or while it is queued the process that will start one. */
  owner: processSchema,
  /** The name of its lease. */
  sandbox: z.string(),
  backend: z.string(),
  directory: z.string(),
  /** Where in it commands start. */
  subfolder: optionalText,
  /** It is its folder's app. Neither of the next two limits it. */
  isApp: z.optional(z.boolean()),
  ttlMs: z.number(),
  maxActive: z.number(),
  /** The agent to set up when it is made. */
  agent: optionalText,
  planId: optionalText,
  branch: optionalText,
  /** What an app or a fanout's box runs before it stops. */
  work: z.optional(workSchema),
  /** What it runs before it counts as up. */
  setup: z.optional(workSchema),
  /** Its place in its fanout. */
  index: z.optional(z.number()),
  /** What its keeper had to say while it started. */
  notices: z.optional(textList),
  ports: z.optional(z.array(portSchema)),
  createdAt: z.string(),
  admittedAt: optionalText,
  startedAt: optionalText,
  expiresAt: optionalText,
  endedAt: optionalText,
  logFile: optionalText,
  ending: z.optional(endingSchema),
  /** What the git guard undid at the end. */
  warnings: z.optional(textList),
  /** Why the last teardown left the sandbox. */
  whyKept: optionalText,
});

export type Ending = z.infer<typeof endingSchema>;
export type Box = z.infer<typeof boxSchema>;

export const KILLED: Ending = {
  reason: 'killed',
  failure: {
    exitCode: Exit.sandbox,
    what: 'the process that kept this box is gone: it was killed, or the host restarted.',
    fix: 'Create the box again.',
  },
};

function boxFile(stateDir: string, part: 'live' | 'ended', id: string): string {
  return join(storeFolder(stateDir, part), `${id}.json`);
}

function readStored(stateDir: string, id: string): Box | undefined {
  const from = (part: 'live' | 'ended') =>
    readRecord(boxFile(stateDir, part, id), boxSchema, { isRight: (box) => box.id === id });
  return from('live') ?? from('ended');
}

export function readBox(stateDir: string, id: string): Box | undefined {
  return readOwned(
    () => readStored(stateDir, id),
    ({ ending = KILLED, ...box }) => ({ ...box, ending, state: END_STATES[ending.reason] }),
  );
}

export function isOver({ state }: Pick<Box, 'state'>): boolean {
  return !['queued', 'starting', 'running', 'stopping'].includes(state);
}

export function boxIds(stateDir: string, part: 'live' | 'ended'): string[] {
  return idsIn(storeFolder(stateDir, part), 'box');
}

export function readBoxes(stateDir: string, ids: string[]): Listing<Box> {
  return readEach(ids, (id) => readBox(stateDir, id));
}

/** Newest first. One whose keeper died is among them until someone has cleared up after it. */
export function liveBoxes(stateDir: string): Box[] {
  return readBoxes(stateDir, boxIds(stateDir, 'live')).found;
}

/** Every box is written under this one lock, which makes the limit hold across processes. */
export function withBoxes<T>(stateDir: string, work: () => T | Promise<T>): Promise<T> {
  return withLock(stateDir, 'boxes', work);
}

export function writeBox(stateDir: string, box: Box): void {
  const live = boxFile(stateDir, 'live', box.id);
  makePrivateDir(storeFolder(stateDir, 'live'));
  writeAtomic(live, JSON.stringify(box));
  if (!box.endedAt) return;
  makePrivateDir(storeFolder(stateDir, 'ended'));
  renameSync(live, boxFile(stateDir, 'ended', box.id));
}

/** `change` returns the fields to set, or nothing to leave the box as it is. */
export function updateBox(stateDir: string, id: string, change: (box: Box) => Partial<Box> | undefined): Promise<Box> {
  return withBoxes(stateDir, () => {
    const box = readStored(stateDir, id);
    if (!box) throw new Failure(Exit.input, `the record of ${id} is gone.`, 'Run "agor-sandbox gc".');
    const fields = change(box);
    if (fields) writeBox(stateDir, { ...box, ...fields });
    return { ...box, ...fields };
  });
}
