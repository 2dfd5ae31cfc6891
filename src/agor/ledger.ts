import { basename, join } from 'node:path';
import { makePrivateDir, writeAtomic } from '../base/files.ts';
import { digest } from '../base/ids.ts';
import { readRecord } from '../base/record.ts';
import { listStates } from './agent-state.ts';

/** Where each conversation of one branch is. State folders go by their names here. No guest sees it. */
export interface Ledger {
  version: 1;
  worktree: string;
  /** The session of each folder's latest turn. Null if that session has moved on, or is not known. */
  folders: Record<string, string | null>;
  /** By path inside a state folder. One that was imported, or is older than the ledger, has no session yet. */
  transcripts: Record<string, { folder: string; session?: string }>;
  /** The folder that holds the latest OpenCode database, by the database's path. */
  databases: Record<string, string>;
}

export function ledgerFile(stateDir: string, worktree: string): string {
  return join(stateDir, 'conversations', `${digest(worktree)}.json`);
}

/** A branch's first ledger starts from the state folders that it already has. */
export function readLedger(stateDir: string, worktree: string): Ledger {
  const isWhole = ({ folders, transcripts, databases }: Partial<Ledger>) =>
    Boolean(folders && transcripts && databases);
  const stored = readRecord<Ledger>(ledgerFile(stateDir, worktree), 1, isWhole);
  if (stored) return stored;
  const earlier = listStates(stateDir).filter((state) => state.worktree === worktree);
  const folders = Object.fromEntries(earlier.map(({ folder }) => [basename(folder), null]));
  return { version: 1, worktree, folders, transcripts: {}, databases: {} };
}

export function writeLedger(stateDir: string, ledger: Ledger): void {
  makePrivateDir(join(stateDir, 'conversations'));
  writeAtomic(ledgerFile(stateDir, ledger.worktree), JSON.stringify(ledger));
}
