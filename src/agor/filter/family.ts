import { withBranchLock } from '../../agents/folder.ts';
import { isMapping } from '../../base/json.ts';
import { askDaemon } from '../daemon.ts';
import { readLedger, writeLedger } from '../ledger.ts';
import type { FilterContext } from './filter.ts';
import { idsToLookUp, type Kind, type Ownership, type Reach, type ToolCall } from './tool-calls.ts';
import { ownershipOf } from './tool-results.ts';

/* Finds out whose the rows are that a tool's call names. */

const SERVICES = { session: 'sessions', task: 'tasks', branch: 'branches', schedule: 'schedules' };

async function lookUp(context: FilterContext, kind: Kind, id: string): Promise<Ownership | undefined> {
  if (!/^\w[\w-]{0,99}$/.test(id)) return undefined;
  if (kind === 'server') {
    const plain = (text: string) => text.replaceAll('-', '');
    const found = [...context.scope.servers].find((server) => plain(server).startsWith(plain(id)));
    return found === undefined ? undefined : { id: found };
  }
  const { status, body } = (await askDaemon(context.task, `/${SERVICES[kind]}/${id}`, { timeoutMs: 10_000 })) ?? {};
  const row = status === 200 && isMapping(body) ? body : {};
  const whole = row[`${kind}_id`];
  if (typeof whole !== 'string') return undefined;
  if (kind !== 'task') return ownershipOf(whole, row);
  const session = await lookUp(context, 'session', String(row.session_id));
  return session && { ...session, id: whole };
}

function madeBranches({ stateDir, worktree, scope }: FilterContext): string[] {
  return (worktree && readLedger(stateDir, worktree).branchesMade?.[scope.session ?? '']) || [];
}

export async function reachFor(call: ToolCall, context: FilterContext): Promise<Reach> {
  const rows = new Map<string, Ownership | undefined>();
  for (const [kind, id] of idsToLookUp(call)) rows.set(`${kind} ${id}`, await lookUp(context, kind, id));
  return { scope: context.scope, made: madeBranches(context), lookUp: (kind, id) => rows.get(`${kind} ${id}`) };
}

/** It is kept on the host, so that the branch is still in the family at the session's next turn. */
export async function recordBranch(context: FilterContext, branch: string): Promise<void> {
  const { stateDir, worktree, scope } = context;
  if (worktree === undefined) return;
  await withBranchLock(stateDir, worktree, () => {
    const ledger = readLedger(stateDir, worktree);
    const branchesMade = { ...ledger.branchesMade, [scope.session ?? '']: [...madeBranches(context), branch] };
    writeLedger(stateDir, { ...ledger, branchesMade });
  });
}
