import { rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as z from 'zod/mini';
import { asFailure, Exit, Failure } from '../../base/failure.ts';
import { discardStaged, listDir, makePrivateDir, stagedFor, writeAtomic } from '../../base/files.ts';
import { digest } from '../../base/ids.ts';
import { optionalText, readRecord } from '../../base/record.ts';
import { copiesOf, copyFile, dropCopy, readWithCopy, writeCopy } from '../../model/copies.ts';
import type { WritableFolders } from '../../model/workspace.ts';
import type { Watched } from './scan.ts';

const writableSchema = z.object({
  worktree: z.string(),
  gitDir: optionalText,
  seesRecords: z.boolean(),
  isApp: z.optional(z.boolean()),
});
const watchedSchema = z.object({ role: z.string(), content: z.object({ type: z.enum(['file', 'link', 'other']) }) });

/** By sandbox name, which for one command of a box is followed by a dot and that command's id. */
const holders: z.ZodMiniType<Record<string, WritableFolders>> = z.record(z.string(), writableSchema);
const snapshot = z.record(
  z.string(),
  z.custom<Watched>((file) => watchedSchema.safeParse(file).success),
);
const baselineSchema = z.object({ version: z.literal(2), id: z.string(), holders, files: snapshot });
const firstFormat = z.object({ version: z.literal(1), holders, snapshots: z.record(z.string(), snapshot) });

/** One for each repository. It lives from the start of the first writer to the end of the last. */
export type Baseline = z.infer<typeof baselineSchema>;

export function baselineId({ gitDir, worktree }: Pick<WritableFolders, 'gitDir' | 'worktree'>): string {
  return digest(gitDir ?? worktree);
}

export function sandboxOf(holder: string): string {
  return holder.replace(/\..*/s, '');
}

export function emptyBaseline(id: string): Baseline {
  return { version: 2, id, holders: {}, files: {} };
}

function baselineFile(stateDir: string, id: string): string {
  return join(stateDir, 'guard', `${id}.json`);
}

const anyFormat = z.union([baselineSchema, firstFormat]);

function readFrom(file: string, id: string): Baseline | undefined {
  const stored = readRecord(file, anyFormat, { newest: 2 });
  if (stored?.version !== 1) return stored;
  return { version: 2, id, holders: stored.holders, files: Object.assign({}, ...Object.values(stored.snapshots)) };
}

function readCopy(stateDir: string, id: string): Baseline | undefined {
  for (const name of copiesOf(stateDir, 'baseline')) {
    try {
      const copy = readFrom(copyFile(stateDir, name, 'baseline'), id);
      if (copy?.id === id) return copy;
    } catch {
      // That of a sandbox which is not writing is empty.
    }
  }
  return undefined;
}

export function readBaseline(stateDir: string, id: string): Baseline | undefined {
  const fix = "Check that repository's git config and hooks for what a task left, then delete this file.";
  return readWithCopy(
    () => readFrom(baselineFile(stateDir, id), id),
    () => readCopy(stateDir, id),
    (what) => new Failure(Exit.setup, `the git guard's baseline ${what}`, fix),
  );
}

export function isHalfWritten(stateDir: string, id: string): boolean {
  return stagedFor(baselineFile(stateDir, id)).length > 0;
}

export function hasWriters(stateDir: string): boolean {
  return listDir(join(stateDir, 'guard')).length > 0;
}

/** One that cannot be read is listed with the reason. */
export function listBaselines(stateDir: string): Map<string, Baseline | Failure> {
  const baselines = new Map<string, Baseline | Failure>();
  for (const id of listDir(join(stateDir, 'guard')).flatMap((name) => /^(\w+)\.json$/.exec(name)?.[1] ?? [])) {
    try {
      const baseline = readBaseline(stateDir, id);
      if (baseline) baselines.set(id, baseline);
    } catch (error) {
      baselines.set(id, asFailure(error));
    }
  }
  return baselines;
}

/** `leaving` is a sandbox that may have no holder any more. The caller holds the baseline's lock. */
export function writeBaseline(stateDir: string, baseline: Baseline, leaving?: string): void {
  const file = baselineFile(stateDir, baseline.id);
  const sandboxes = new Set(Object.keys(baseline.holders).map(sandboxOf));
  if (leaving !== undefined && !sandboxes.has(leaving)) dropCopy(copyFile(stateDir, leaving, 'baseline'), false);
  discardStaged(file);
  if (sandboxes.size === 0) {
    rmSync(file, { force: true });
    return;
  }
  const text = JSON.stringify(baseline);
  makePrivateDir(dirname(file));
  writeAtomic(file, text);
  for (const name of sandboxes) writeCopy(copyFile(stateDir, name, 'baseline'), text);
}
