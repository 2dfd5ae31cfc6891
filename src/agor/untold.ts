import { withBranchLock } from '../agents/folder.ts';
import { readLedger, writeLedger } from './ledger.ts';

/* Notices that the daemon would not take, kept in the branch's ledger for the session's next turn. */

const MOST_CHARACTERS = 20_000;

interface Branch {
  stateDir: string;
  worktree: string;
}

export function keepUntold({ stateDir, worktree }: Branch, session: string, text: string): Promise<void> {
  return withBranchLock(stateDir, worktree, () => {
    const ledger = readLedger(stateDir, worktree);
    const earlier = ledger.untold?.[session];
    const all = earlier === undefined ? text : `${earlier}\n\n${text}`;
    writeLedger(stateDir, { ...ledger, untold: { ...ledger.untold, [session]: all.slice(-MOST_CHARACTERS) } });
  });
}

export async function takeUntold({ stateDir, worktree }: Branch, session: string): Promise<string | undefined> {
  if (readLedger(stateDir, worktree).untold?.[session] === undefined) return undefined;
  return withBranchLock(stateDir, worktree, () => {
    const ledger = readLedger(stateDir, worktree);
    const { [session]: text, ...untold } = ledger.untold ?? {};
    writeLedger(stateDir, { ...ledger, untold });
    return text;
  });
}
