import type { Payload } from '../agor/payload.ts';
import { lookUpSession } from '../agor/session.ts';
import { Exit, Failure } from '../base/failure.ts';
import type { Log } from '../base/log.ts';
import { realPath } from '../base/paths.ts';
import type { Settings } from '../base/settings.ts';
import { checkGlobalKey } from '../sandbox/acq/acq.ts';
import type { Lease } from '../sandbox/lease.ts';
import { guardLive } from '../sandbox/live.ts';
import { isMarkedStopped } from '../sandbox/stop-marks.ts';
import { type Facts, workingDirectory } from './plan.ts';
import { survey, workspaceOf } from './survey.ts';

/** Surveys the host for a real run. What unfinished tasks did to this repository is undone before it is believed. */
export async function inspectHost(payload: Payload, settings: Settings, log: Log): Promise<Facts> {
  const guard = (matches: (lease: Lease) => boolean) =>
    guardLive(settings.stateDir, (message) => log.say(message), matches);
  const cwd = workingDirectory(payload);
  if (cwd !== undefined) await guard((lease) => lease.worktree === realPath(cwd));
  const first = workspaceOf(payload, settings);
  const changed =
    first && (await guard((lease) => lease.worktree !== first.worktree && lease.plan?.guard?.gitDir === first.gitDir));
  const session = await lookUpSession(payload, payload.params.sessionId);
  const facts = await survey(payload, settings, changed ? workspaceOf(payload, settings) : first, session);
  log.secrets.hide(facts.backend.key);
  const problem = facts.problems[0] ?? (await checkGlobalKey(facts.backend, settings));
  if (problem) throw problem;
  for (const warning of facts.warnings) log.say(warning);
  return facts;
}

export function refuseIfStopped({ params: { taskId } }: Payload, { stateDir }: Settings): void {
  if (taskId === undefined || !isMarkedStopped(stateDir, taskId)) return;
  throw new Failure(
    Exit.refused,
    `task ${taskId} was stopped by "agor-sandbox cleanup" before it started.`,
    'Send a new prompt.',
  );
}
