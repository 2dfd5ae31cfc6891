import { basename, dirname, join } from 'node:path';
import { agentFolder, prepareState } from '../agents/folder.ts';
import { HANDOVER } from '../agents/opencode.ts';
import { removeTree } from '../base/files.ts';
import { type Ledger, readLedger, writeLedger } from './ledger.ts';
import type { Session } from './session.ts';
import { copyImports } from './state-import.ts';
import { bookDatabase, bookTranscripts, bringTranscripts } from './transcripts.ts';

/*
 * An agent folder is one user's, and one sandbox has it at a time. A conversation follows its session from one folder to
 * the next, by a copy of its transcripts and of nothing else. So no login, setting or database is ever shared.
 * The caller holds the branch's lock.
 */

export interface Conversation {
  user: string;
  worktree: string;
  sessionId?: string;
  session: Session | undefined;
  /** The session that it was forked from. */
  parent?: { id: string; session: Session | undefined };
  /** Brings in a conversation that is not in transcripts. */
  takeOver?(ledger: Ledger, folder: string): void;
}

/** The agent folder of this session's latest turn, whoever sent it. */
export function lastFolderOf(stateDir: string, { worktree, user, sessionId }: Conversation): string | undefined {
  const [name] = Object.entries(readLedger(stateDir, worktree).folders).find(([, last]) => last === sessionId) ?? [];
  return name && join(dirname(agentFolder(stateDir, user, worktree)), name);
}

function release(ledger: Ledger, session: string | undefined): void {
  for (const [name, last] of Object.entries(ledger.folders)) if (last === session) ledger.folders[name] = null;
}

/** Readies `folder` for a turn. */
export function beginTurn(stateDir: string, folder: string, turn: Conversation): void {
  const { user, worktree, sessionId, session, parent } = turn;
  const ledger = readLedger(stateDir, worktree);
  for (const name of Object.keys(ledger.folders)) {
    bookTranscripts(ledger, join(dirname(folder), name));
    bookDatabase(ledger, join(dirname(folder), name));
  }
  release(ledger, sessionId);
  ledger.folders[basename(folder)] = null;
  // Saved before the folder changes, so that what arrives in it is never booked to its last turn.
  writeLedger(stateDir, ledger);

  prepareState(stateDir, folder, user, worktree);
  removeTree(join(folder, HANDOVER));
  if (copyImports(stateDir, folder)) bookTranscripts(ledger, folder);
  if (parent) bringTranscripts(ledger, folder, parent.id, parent.session?.conversationId);
  if (sessionId !== undefined) bringTranscripts(ledger, folder, sessionId, session?.conversationId);
  turn.takeOver?.(ledger, folder);
  ledger.folders[basename(folder)] = sessionId ?? null;
  writeLedger(stateDir, ledger);
}
