import { findExecutor } from '../../agor/programs.ts';
import type { Session } from '../../agor/session.ts';
import type { Task } from '../../agor/task.ts';
import { replaceCodexSandbox } from '../../agor/tools/codex.ts';
import { startsOpenCode, toolNeeds, toolWarning, usesUsai } from '../../agor/tools/tools.ts';
import { namedUploads } from '../../agor/uploads.ts';
import { openBackend } from '../../backends/backends.ts';
import type { Backend } from '../../backends/driver.ts';
import { Exit, Failure } from '../../base/failure.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Remote } from '../../workspace/git.ts';
import { findWorkspace, managedRoots, type Workspace } from '../../workspace/workspace.ts';
import { type HostFindings, workingDirectory } from './plan.ts';

export function workspaceOf(task: Task, settings: Settings): Workspace | undefined {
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

/** Looks at the host. It changes nothing, so a dry run does the same, with an empty row for the session. */
export async function survey(
  task: Task,
  settings: Settings,
  workspace: Workspace | undefined,
  session: Session | undefined,
  origin: Remote | undefined,
): Promise<HostFindings> {
  const backend = await openBackend(settings, { usesUsai: usesUsai(task) });
  const codex = task.tool === 'codex' ? replaceCodexSandbox(task, session) : undefined;
  const found = hostExecutor(settings);
  const executor = found instanceof Failure ? undefined : found;
  const tool = toolNeeds(task, settings, executor);
  const problems = [...backend.problems, found, missingKey(task, settings, backend), tool.problem];
  const wantsOrigin = settings.allow.includes('origin') && workspace !== undefined;
  const noOrigin = '--allow origin opens nothing here, because this repository has no origin on the network.';
  return {
    backend,
    workspace,
    executor,
    tool: { ...tool, env: { ...tool.env, ...codex?.env } },
    session,
    readOnly: task.access !== 'write' || codex?.readOnly === true,
    uploads: namedUploads(task.prompt, settings),
    origin,
    warnings: [toolWarning(task), codex?.warning, wantsOrigin && !origin && noOrigin].filter(
      (text) => typeof text === 'string',
    ),
    problems: problems.filter((problem) => problem instanceof Failure),
  };
}
