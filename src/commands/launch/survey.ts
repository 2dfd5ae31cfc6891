import { type Payload, param } from '../../agor/payload.ts';
import { findExecutor } from '../../agor/programs.ts';
import { replaceCodexSandbox } from '../../agor/tools/codex.ts';
import { startsOpenCode, toolNeeds, toolOf, toolWarning, usesUsai } from '../../agor/tools/tools.ts';
import { namedUploads } from '../../agor/uploads.ts';
import { openBackend } from '../../backends/backends.ts';
import type { Backend } from '../../backends/driver.ts';
import { Exit, Failure } from '../../base/failure.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Remote } from '../../workspace/git.ts';
import { findWorkspace, managedRoots, type Workspace } from '../../workspace/workspace.ts';
import { type HostFindings, workingDirectory } from './plan.ts';

export function workspaceOf(payload: Payload, settings: Settings): Workspace | undefined {
  const cwd = workingDirectory(payload);
  if (cwd === undefined) return undefined;
  if (param(payload, 'principalBranchAccess') === 'none') {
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

function missingKey(payload: Payload, settings: Settings, backend: Backend): Failure | undefined {
  if (!startsOpenCode(payload) || backend.configuresOpenCode || backend.key || !settings.usaiSecret) return undefined;
  if (settings.usaiKeyFile !== undefined) return undefined;
  return new Failure(
    Exit.setup,
    'OpenCode needs a USAi key.',
    'Name a file that holds it with --usai-key-file, or set USAI_API_KEY.',
  );
}

/** Looks at the host. It changes nothing, so a dry run does the same, with an empty row for the session. */
export async function survey(
  payload: Payload,
  settings: Settings,
  workspace: Workspace | undefined,
  session: unknown,
  origin: Remote | undefined,
): Promise<HostFindings> {
  const backend = await openBackend(settings, { usesUsai: usesUsai(payload) });
  const codex = toolOf(payload) === 'codex' ? replaceCodexSandbox(payload, session) : undefined;
  const found = hostExecutor(settings);
  const executor = found instanceof Failure ? undefined : found;
  const tool = toolNeeds(payload, settings, executor);
  const problems = [...backend.problems, found, missingKey(payload, settings, backend), tool.problem];
  const wantsOrigin = settings.allow.includes('origin') && workspace !== undefined;
  const noOrigin = '--allow origin opens nothing here, because this repository has no origin on the network.';
  return {
    backend,
    workspace,
    executor,
    tool: { ...tool, env: { ...tool.env, ...codex?.env } },
    session,
    readOnly: (param(payload, 'principalBranchAccess') ?? 'write') !== 'write' || codex?.readOnly === true,
    uploads: namedUploads(param(payload, 'prompt') ?? '', settings),
    origin,
    warnings: [toolWarning(payload), codex?.warning, wantsOrigin && !origin && noOrigin].filter(
      (text) => typeof text === 'string',
    ),
    problems: problems.filter((problem) => problem instanceof Failure),
  };
}
