import { replaceCodexSandbox } from '../agents/codex.ts';
import { toolNeeds, toolWarning, usesUsai, vendorsOf } from '../agents/tools.ts';
import { Exit, Failure } from '../base/failure.ts';
import type { Say } from '../base/output.ts';
import { type HostFindings, workingDirectory } from '../commands/launch/plan.ts';
import { variablesOf } from '../environment/environment.ts';
import { keyProblems } from '../model/secrets.ts';
import { findWorkspace, managedRoots, type Workspace } from '../repo/workspace.ts';
import type { LoadServices } from '../sandbox/services.ts';
import { examine, type Place, plantedIn } from '../sandbox/site.ts';
import type { Settings } from '../settings/settings.ts';
import { findExecutor } from './programs.ts';
import { lookUpSession } from './session.ts';
import type { Task } from './task.ts';
import { namedUploads } from './uploads.ts';

function workspaceOf(task: Task, settings: Settings): Workspace | undefined {
  const cwd = workingDirectory(task);
  if (cwd === undefined) return undefined;
  if (task.access === 'none') {
    throw new Failure(
      Exit.refused,
      "this user has no access to the branch's files.",
      "Ask the branch's owner to grant it in Agor.",
    );
  }
  return findWorkspace(cwd, managedRoots(settings.dataHome, settings.managedRoot));
}

function hostExecutor(settings: Settings) {
  if (settings.guestExecutor) return undefined;
  const found = findExecutor(settings);
  if (process.platform === 'linux' || found instanceof Failure || found.root === undefined) return found;
  const fix = 'Build the image in kits/guest-image, and pass --image and --guest-executor.';
  return new Failure(Exit.setup, "this host's executor has native modules that cannot run in a Linux guest.", fix);
}

/** Old Agor's executor dials an OpenCode server and starts none. One on the host would run the agent's tools there. */
function startsOpenCode(task: Task): boolean {
  return task.command === 'prompt' && task.tool === 'opencode' && !task.isNewAgor;
}

/** Looks at the host. A dry run changes nothing here, and does not ask the daemon. */
export async function examineHost(
  task: Task,
  general: Settings,
  loadServices: LoadServices,
  say: Say,
): Promise<HostFindings> {
  const planted = await plantedIn(workingDirectory(task), general, say);
  const place: Place<Workspace | undefined> = {
    user: task.user,
    workspace: workspaceOf(task, general),
    planted,
    usesUsai: usesUsai(task),
    readsGit: ({ dryRun, allow }) => !dryRun || allow.includes('origin'),
  };
  const [findings, session] = await Promise.all([
    examine(place, general, loadServices),
    general.dryRun ? {} : lookUpSession(task, task.sessionId),
  ]);
  const { settings, backend, warnings } = findings;
  const variables = await variablesOf(settings, (message) => warnings.push(message));
  const codex = task.tool === 'codex' ? replaceCodexSandbox(task, session) : undefined;
  const found = hostExecutor(settings);
  const executor = found instanceof Failure ? undefined : found;
  const tool = toolNeeds(task, settings, executor);
  const server = startsOpenCode(task) ? await import('./opencode-server.ts') : undefined;
  const openCode = server && new server.OpenCodeServer(task, session, settings, backend);
  const problems = [
    ...backend.problems,
    found,
    ...(openCode?.problems(executor !== undefined && !tool.program) ?? []),
    ...keyProblems(settings, vendorsOf(task, settings).length > 0),
  ];
  return {
    ...findings,
    variables,
    executor,
    tool: { ...tool, env: { ...tool.env, ...codex?.env } },
    openCode,
    session,
    readOnly: task.access !== 'write' || codex?.readOnly === true,
    uploads: namedUploads(task.prompt, settings),
    warnings: [...warnings, toolWarning(task), codex?.warning].filter((text) => typeof text === 'string'),
    problems: problems.filter((problem) => problem instanceof Failure),
  };
}
