import { print, printJson } from '../base/output.ts';
import { table } from '../base/table.ts';
import { shortId } from '../repo/checkpoints/records.ts';
import type { Invocation } from '../settings/settings.ts';
import { branchesOf, type FoundTurn, findTurns } from './find-turn.ts';

function viewOf(turn: FoundTurn) {
  return {
    id: shortId(turn),
    kind: turn.kind,
    task: turn.task ?? null,
    user: turn.user ?? null,
    tool: turn.tool ?? null,
    folder: turn.place.worktree,
    branch: branchesOf(turn)[0] ?? null,
    started_at: new Date(turn.startedAt).toISOString(),
    ended_at: turn.endedAt ? new Date(turn.endedAt).toISOString() : null,
    live: turn.isLive,
    files: turn.files ?? null,
    commits: turn.commits ?? null,
  };
}

export async function run(invocation: Invocation): Promise<number> {
  const turns = (await findTurns(invocation)).map(viewOf);
  const rows = turns.map(({ id, started_at, kind, user, tool, branch, live, files, commits }) => [
    id,
    started_at.replace(/\.\d+/, ''),
    kind,
    user,
    tool,
    branch,
    live ? 'live' : files,
    commits,
  ]);
  if (invocation.settings.json) printJson({ turns });
  else print(table(['TURN STARTED KIND USER TOOL BRANCH FILES COMMITS'.split(' '), ...rows]));
  return 0;
}
