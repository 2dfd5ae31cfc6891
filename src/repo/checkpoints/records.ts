import { basename, join } from 'node:path';
import * as z from 'zod/mini';
import { asFailure } from '../../base/failure.ts';
import { listDir, makePrivateDir, writeAtomic } from '../../base/files.ts';
import { digest } from '../../base/ids.ts';
import type { Say } from '../../base/output.ts';
import { optionalText, readRecord, textList } from '../../base/record.ts';

/* Paths inside a worktree, and names of refs, are byte strings here, as in guard/bytes.ts. */

const placeSchema = z.object({
  worktree: z.string(),
  gitDir: optionalText,
  record: optionalText,
  /** The patterns of `--hide`. */
  hide: textList,
  /** The user's own lists of what git ignores. */
  ignoreFiles: textList,
});

const gitStateSchema = z.object({
  /** The branch that HEAD names, unless it is detached. */
  branch: optionalText,
  /** Missing before the first commit. */
  commit: optionalText,
  /** Where branches stood: HEAD's, and any that the turn has left. One that does not exist has "". */
  tips: z.array(z.tuple([z.string(), z.string()])),
  /** How the index differs from the commit, as lines for `update-index --index-info`. */
  staged: textList,
  /** The git commands that wait to be continued, such as "rebase". */
  unfinished: textList,
});

/** A folder's path ends in a slash. A file's `stamp` changes when the file does. */
const skippedSchema = z.object({
  path: z.string(),
  why: z.enum(['ignored', 'large', 'many', 'hidden', 'unreadable']),
  stamp: optionalText,
});

export const checkpointSchema = z.object({
  tree: z.string(),
  /** The permissions that a tree cannot hold. */
  modes: z.array(z.tuple([z.string(), z.number()])),
  skipped: z.array(skippedSchema),
  git: z.optional(gitStateSchema),
});

const turnSchema = z.object({
  version: z.literal(1),
  /** Its sandbox's name, if it had one. */
  name: z.string(),
  kind: z.enum(['task', 'run', 'undo']),
  task: optionalText,
  user: optionalText,
  tool: optionalText,
  place: placeSchema,
  startedAt: z.number(),
  endedAt: z.optional(z.number()),
  before: checkpointSchema,
  /** Missing while the turn is live, and if the last checkpoint failed. */
  after: z.optional(checkpointSchema),
  files: z.optional(z.number()),
  commits: z.optional(z.number()),
});

export type Place = z.infer<typeof placeSchema>;
export type GitState = z.infer<typeof gitStateSchema>;
export type Skipped = z.infer<typeof skippedSchema>;
export type Checkpoint = z.infer<typeof checkpointSchema>;
export type TurnRecord = z.infer<typeof turnSchema>;

export interface StoredTurn extends TurnRecord {
  file: string;
  /** The folder of its worktree's store. */
  folder: string;
  isOpen: boolean;
}

export function storeFolder(stateDir: string, worktree: string): string {
  return join(stateDir, 'checkpoints', digest(worktree));
}

export function storeFolders(stateDir: string): string[] {
  return listDir(join(stateDir, 'checkpoints')).map((name) => join(stateDir, 'checkpoints', name));
}

export function lockOf(folder: string): string {
  return `checkpoints-${basename(folder)}`;
}

export function openFile(folder: string, name: string): string {
  return join(folder, 'open', `${name}.json`);
}

/** An ended turn's file is named for its start, so that the caps can be checked with no file read. */
export function endedFile(folder: string, { startedAt, name }: TurnRecord): string {
  return join(folder, 'ended', `${startedAt}.${name}.json`);
}

export function writeTurn(folder: string, turn: TurnRecord): void {
  for (const part of ['open', 'ended']) makePrivateDir(join(folder, part));
  writeAtomic(openFile(folder, turn.name), JSON.stringify(turn));
}

export function readTurn(file: string): TurnRecord | undefined {
  return readRecord(file, turnSchema);
}

/** Oldest first. One record that cannot be read does not hide the rest. */
export function listTurns(folder: string, say: Say): StoredTurn[] {
  const inside = (part: string) =>
    listDir(join(folder, part)).flatMap((name) => {
      const file = join(folder, part, name);
      try {
        const turn = name.endsWith('.json') && readTurn(file);
        return turn ? { ...turn, file, folder, isOpen: part === 'open' } : [];
      } catch (error) {
        say(asFailure(error).message);
        return [];
      }
    });
  return [...inside('open'), ...inside('ended')].sort((a, b) => a.startedAt - b.startedAt);
}

/** What a user types to name a turn. A task's id varies at its end. */
export function shortId({ task, name }: Pick<TurnRecord, 'task' | 'name'>): string {
  const id = task && /^[\da-f-]{32,}$/.test(task) ? task : name;
  return id.replaceAll('-', '').slice(-8);
}
