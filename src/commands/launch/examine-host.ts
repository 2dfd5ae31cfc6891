import { findExecutor } from '../../agor/programs.ts';
import { lookUpSession } from '../../agor/session.ts';
import type { Task } from '../../agor/task.ts';
import { replaceCodexSandbox } from '../../agor/tools/codex.ts';
import { startsOpenCode, toolNeeds, toolWarning, usesUsai, vendorsOf } from '../../agor/tools/tools.ts';
import { namedUploads } from '../../agor/uploads.ts';
import { backendWarnings, openBackend } from '../../backends/backends.ts';
import type { Backend } from '../../backends/driver.ts';
import { Exit, Failure } from '../../base/failure.ts';
import type { Say } from '../../base/output.ts';
import { realPath } from '../../base/paths.ts';
import { readEnvironment, settingsIn, variablesOf } from '../../environment/environment.ts';
import { keyProblems } from '../../gate/secrets.ts';
import { hasWriters } from '../../git-guard/baseline.ts';
import type { LoadServices } from '../../sandbox/attachment.ts';
import { forUser } from '../../settings/for-user.ts';
import type { Settings } from '../../settings/settings.ts';
import { readHostGit } from '../../workspace/host-git.ts';
import { findWorkspace, managedRoots, type Workspace } from '../../workspace/workspace.ts';
import { type HostFindings, workingDirectory } from './plan.ts';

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

function missingKey(task: Task, settings: Settings, backend: Backend): Failure | undefined {
  if (!startsOpenCode(task) || backend.configuresOpenCode || backend.key || !settings.usaiSecret) return undefined;
  if (settings.usaiKeyFile !== undefined) return undefined;
  return new Failure(
    Exit.setup,
    'OpenCode needs a USAi key.',
    'Name a file that holds it with --usai-key-file, or set USAI_API_KEY.',
  );
}

/** What live tasks have planted in this repository is undone or not believed. */
async function plantedIn(cwd: string | undefined, { stateDir, dryRun }: Settings, say: Say) {
  if (cwd === undefined || dryRun || !hasWriters(stateDir)) return [];
  return (await import('../../git-guard/disarm.ts')).clearForLaunch(stateDir, realPath(cwd), say);
}

/** Looks at the host. A dry run changes nothing here, and does not ask the daemon. */
export async function examineHost(
  task: Task,
  general: Settings,
  loadServices: LoadServices,
  say: Say,
): Promise<HostFindings> {
  const planted = await plantedIn(workingDirectory(task), general, say);
  const workspace = workspaceOf(task, general);
  const settings = forUser(settingsIn(general, workspace), task.user);
  const needsGit = !settings.dryRun || settings.allow.includes('origin');
  const [services, session, git, backend] = await Promise.all([
    loadServices(settings),
    settings.dryRun ? {} : lookUpSession(task, task.sessionId),
    needsGit ? readHostGit(workspace, settings, planted) : undefined,
    openBackend(settings, { usesUsai: usesUsai(task) }),
  ]);
  const origin = git?.origin;
  const warnings = backendWarnings(backend, settings);
  const variables = await variablesOf(settings, (message) => warnings.push(message));
  const environment = await readEnvironment(settings, workspace, origin, (message) => warnings.push(message));
  const codex = task.tool === 'codex' ? replaceCodexSandbox(task, session) : undefined;
  const found = hostExecutor(settings);
  const executor = found instanceof Failure ? undefined : found;
  const tool = toolNeeds(task, settings, executor);
  const problems = [
    ...backend.problems,
    found,
    missingKey(task, settings, backend),
    tool.problem,
    ...keyProblems(settings, vendorsOf(task, settings).length > 0),
  ];
  const wantsOrigin = settings.allow.includes('origin') && workspace !== undefined;
  const noOrigin = '--allow origin opens nothing here, because this repository has no origin on the network.';
  return {
    settings,
    services,
    git,
    variables,
    environment,
    backend,
    workspace,
    executor,
    tool: { ...tool, env: { ...tool.env, ...codex?.env } },
    session,
    readOnly: task.access !== 'write' || codex?.readOnly === true,
    uploads: namedUploads(task.prompt, settings),
    warnings: [...warnings, toolWarning(task), codex?.warning, wantsOrigin && !origin && noOrigin].filter(
      (text) => typeof text === 'string',
    ),
    problems: problems.filter((problem) => problem instanceof Failure),
  };
}
