import { join } from 'node:path';
import * as z from 'zod/mini';
import { makePrivateDir, writeAtomic } from '../../base/files.ts';
import { tryLstat } from '../../base/paths.ts';
import { optionalText, processSchema, readRecord, textList } from '../../base/record.ts';
import { waitFor } from '../../base/wait.ts';
import { idsIn, type Listing, readEach, readOwned, storeFolder } from './folders.ts';

const runSchema = z.object({
  version: z.literal(1),
  id: z.string(),
  boxId: z.string(),
  command: textList,
  state: z.enum(['admitted', 'running', 'completed', 'failed', 'cancelled', 'timed_out', 'lost']),
  /** Its supervisor. */
  owner: processSchema,
  timeoutMs: z.optional(z.number()),
  /** Set only if the command ended by itself. */
  exitStatus: z.optional(z.number()),
  reason: optionalText,
  admittedAt: z.string(),
  startedAt: optionalText,
  endedAt: optionalText,
});

/** Once it is admitted only its supervisor writes it, so it needs no lock. */
export type Run = z.infer<typeof runSchema>;
export type RunKey = Pick<Run, 'id' | 'boxId'>;

export function runsFolder(stateDir: string, boxId: string): string {
  return join(storeFolder(stateDir, 'runs'), boxId);
}

/** It holds the record, the output, and the request to cancel. */
export function runFolder(stateDir: string, { boxId, id }: RunKey): string {
  return join(runsFolder(stateDir, boxId), id);
}

export function readRun(stateDir: string, key: RunKey): Run | undefined {
  return readOwned<Run>(
    () => readRecord(join(runFolder(stateDir, key), 'run.json'), runSchema, { isRight: ({ id }) => id === key.id }),
    (run) => ({ ...run, state: 'lost', reason: 'its supervisor is gone: it was killed, or the host restarted.' }),
  );
}

export function writeRun(stateDir: string, run: Run): void {
  makePrivateDir(runFolder(stateDir, run));
  writeAtomic(join(runFolder(stateDir, run), 'run.json'), JSON.stringify(run));
}

/** Newest first. */
export function listRuns(stateDir: string, boxId: string): Listing<Run> {
  return readEach(idsIn(runsFolder(stateDir, boxId), 'run'), (id) => readRun(stateDir, { boxId, id }));
}

export function isLive({ state }: Run): boolean {
  return state === 'admitted' || state === 'running';
}

export function untilEnded(stateDir: string, run: Run): Promise<Run> {
  return waitFor(runFolder(stateDir, run), () => {
    const latest = readRun(stateDir, run) ?? { ...run, state: 'lost' as const };
    return isLive(latest) ? undefined : latest;
  });
}

export function cancelRequestedAt(stateDir: string, key: RunKey): string | undefined {
  return tryLstat(join(runFolder(stateDir, key), 'cancel'))?.mtime.toISOString();
}

export function requestCancel(stateDir: string, key: RunKey): void {
  if (!cancelRequestedAt(stateDir, key)) writeAtomic(join(runFolder(stateDir, key), 'cancel'), '');
}
