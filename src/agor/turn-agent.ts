import { setTimeout as sleep } from 'node:timers/promises';
import type { Agent } from '../agents/agent.ts';
import { prepareAgent } from '../agents/agent.ts';
import { leaseHolding } from '../agents/folder.ts';
import { isAlive } from '../base/processes.ts';
import { listLeases } from '../lease/lease.ts';
import type { Conversation } from './conversation.ts';
import { beginTurn, lastFolderOf } from './conversation.ts';
import { lookUpSession } from './session.ts';
import { vendorsOf } from './tool-needs.ts';
import type { Turn } from './turn.ts';

/** Agor sends a queued prompt when the executor reports, which is just before it exits. */
const EXIT_MS = 5000;
const TEARDOWN_MS = 60_000;

/** Waits for the sandbox of the session's last turn to go, so that its last words are kept and its folder is free. */
async function afterLastTurn(stateDir: string, turn: Conversation): Promise<void> {
  const folder = lastFolderOf(stateDir, turn);
  for (const start = Date.now(); ; await sleep(50)) {
    const holder = leaseHolding(listLeases(stateDir).leases, folder);
    const patienceMs = holder?.closing && isAlive(holder.owner) ? TEARDOWN_MS : EXIT_MS;
    if (!holder || Date.now() - start > patienceMs) return;
  }
}

/** The turn's agent, in a folder that will hold its conversation. A dry run waits for nothing and asks no daemon. */
export async function agentOf(turn: Turn): Promise<Agent> {
  const { task, settings, workspace, session, openCode, tool } = turn;
  const request = { tool: task.tool, user: task.user, program: tool.program, vendors: vendorsOf(task, settings) };
  if (!workspace || settings.dryRun) return prepareAgent(turn, request);
  const parentId = session?.forkedFrom;
  const conversation: Conversation = {
    user: task.user,
    worktree: workspace.worktree,
    sessionId: task.sessionId,
    session,
    parent: parentId === undefined ? undefined : { id: parentId, session: await lookUpSession(task, parentId) },
    takeOver: (ledger, folder) => openCode?.takeOver(ledger, folder),
  };
  await afterLastTurn(settings.stateDir, conversation);
  return prepareAgent(turn, { ...request, layOut: (folder) => beginTurn(settings.stateDir, folder, conversation) });
}
