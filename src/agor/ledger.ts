import { basename, join } from 'node:path';
import * as z from 'zod/mini';
import { listStates } from '../agents/folder.ts';
import { makePrivateDir, writeAtomic } from '../base/files.ts';
import { digest } from '../base/ids.ts';
import { optionalText, readRecord, textList, textMap } from '../base/record.ts';

const ledgerSchema = z.object({
  version: z.literal(1),
  worktree: z.string(),
  /** The session of each folder's latest turn. Null if that session has moved on, or is not known. */
  folders: z.record(z.string(), z.nullable(z.string())),
  /** By path inside an agent folder. One that was imported, or is older than the ledger, has no session yet. */
  transcripts: z.record(z.string(), z.object({ folder: z.string(), session: optionalText })),
  /** The folder that holds the latest OpenCode database, by the database's path. */
  databases: textMap,
  /** The ids of the branches that each session has made, which the daemon filter lets it work in. */
  branchesMade: z.optional(z.record(z.string(), textList)),
  /** What each session's user has yet to be told. */
  untold: z.optional(textMap),
});

/** Where each conversation of one branch is. Agent folders go by their names here. No guest sees it. */
export type Ledger = z.infer<typeof ledgerSchema>;

export function ledgerFile(stateDir: string, worktree: string): string {
  return join(stateDir, 'conversations', `${digest(worktree)}.json`);
}

/** A branch's first ledger starts from the agent folders that it already has. */
export function readLedger(stateDir: string, worktree: string): Ledger {
  const stored = readRecord(ledgerFile(stateDir, worktree), ledgerSchema);
  if (stored) return stored;
  const earlier = listStates(stateDir).filter((state) => state.worktree === worktree);
  const folders = Object.fromEntries(earlier.map(({ folder }) => [basename(folder), null]));
  return { version: 1, worktree, folders, transcripts: {}, databases: {} };
}

export function writeLedger(stateDir: string, ledger: Ledger): void {
  makePrivateDir(join(stateDir, 'conversations'));
  writeAtomic(ledgerFile(stateDir, ledger.worktree), JSON.stringify(ledger));
}
