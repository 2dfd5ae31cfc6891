import { lookUpSession } from '../../agor/session.ts';
import type { Task } from '../../agor/task.ts';
import { Exit, Failure } from '../../base/failure.ts';
import type { Log } from '../../base/log.ts';
import { realPath } from '../../base/paths.ts';
import { hasWriters } from '../../git-guard/baseline.ts';
import { isMarkedStopped } from '../../lease/stop-marks.ts';
import type { Settings } from '../../settings/settings.ts';
import { type HostGit, readHostGit } from '../../workspace/host-git.ts';
import { type HostFindings, workingDirectory } from './plan.ts';
import { survey, workspaceOf } from './survey.ts';

/** Surveys the host for a real run. What live tasks have planted in this repository is not believed. */
export async function inspectHost(task: Task, settings: Settings, log: Log): Promise<HostFindings & { git: HostGit }> {
  const cwd = workingDirectory(task);
  const guard =
    cwd !== undefined && hasWriters(settings.stateDir) ? await import('../../git-guard/disarm.ts') : undefined;
  const planted = await guard?.clearForLaunch(settings.stateDir, realPath(cwd ?? ''), (message) => log.say(message));
  const workspace = workspaceOf(task, settings);
  const [session, git] = await Promise.all([
    lookUpSession(task, task.sessionId),
    readHostGit(workspace, settings, planted),
  ]);
  const facts = { ...(await survey(task, settings, workspace, session, git.origin)), git };
  log.secrets.hide(facts.backend.key);
  const problem = facts.problems[0] ?? (await facts.backend.findMissingKey());
  if (problem) throw problem;
  for (const warning of facts.warnings) log.say(warning);
  return facts;
}

export function refuseIfStopped({ id: taskId }: Task, { stateDir }: Settings): void {
  if (taskId === undefined || !isMarkedStopped(stateDir, taskId)) return;
  throw new Failure(
    Exit.refused,
    `task ${taskId} was stopped by "agor-sandbox cleanup" before it started.`,
    'Send a new prompt.',
  );
}
