import { isAbsolute } from 'node:path';
import { Exit, Failure } from '../base/failure.ts';
import type { Say } from '../base/output.ts';
import { variablesOf } from '../environment/variables.ts';
import type { Workspace } from '../model/workspace.ts';
import { findWorkspace, managedRoots } from '../repo/workspace.ts';
import type { Site } from '../sandbox/site.ts';
import { examineSite, type Place, plantedIn } from '../sandbox/site.ts';
import { loadServices } from '../services/load.ts';
import { keyProblems } from '../settings/keys.ts';
import type { Settings } from '../settings/settings.ts';
import { OpenCodeServer } from './opencode-server.ts';
import type { Executor } from './programs.ts';
import { findExecutor } from './programs.ts';
import type { Session } from './session.ts';
import { lookUpSession } from './session.ts';
import type { Task } from './task.ts';
import type { ToolNeeds } from './tool-needs.ts';
import { replaceCodexSandbox, toolNeeds, toolWarning, usesUsai, vendorsOf } from './tool-needs.ts';
import { namedUploads } from './uploads.ts';

/** One task of Agor's, with what was found out about the host for it. */
export interface Turn extends Site {
  task: Task;
  /** Undefined if the image has its own, or if none was found. */
  executor?: Executor;
  tool: ToolNeeds;
  openCode?: OpenCodeServer;
  /** Undefined if the daemon did not answer. */
  session: Session | undefined;
  /** The user, or the session, may not change the branch. */
  readOnly: boolean;
  uploads: string[];
  /** Those of `--env`. */
  variables: Record<string, string>;
  /** What is missing. The first stops a real run, and a dry run prints them all. */
  problems: Failure[];
}

const ASKS_NOBODY = '--ask has no effect with --daemon-access open, where an agent could answer for itself.';

/** The directory that a sandboxed command works in, as Agor spells it. */
export function workingDirectory(task: Task): string | undefined {
  const { cwd } = task;
  if (!cwd && task.command !== 'prompt') return undefined;
  if (cwd && isAbsolute(cwd) && !cwd.includes('\0')) return cwd;
  const what = cwd
    ? `the payload's params.cwd (${JSON.stringify(cwd)}) is not an absolute path.`
    : 'the prompt has no params.cwd.';
  throw new Failure(Exit.input, what, "Set it to the absolute path of the branch's worktree.");
}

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
export async function examineTurn(task: Task, general: Settings, say: Say): Promise<Turn> {
  const planted = await plantedIn(workingDirectory(task), general, say);
  const place: Place<Workspace | undefined> = {
    user: task.user,
    workspace: workspaceOf(task, general),
    planted,
    usesUsai: usesUsai(task),
    readsGit: ({ dryRun, allow }) => !dryRun || allow.includes('origin'),
    loadServices,
  };
  const [site, session] = await Promise.all([
    examineSite(place, general),
    general.dryRun ? {} : lookUpSession(task, task.sessionId),
  ]);
  const { settings, backend, warnings } = site;
  const variables = variablesOf(settings, (message) => warnings.push(message));
  const codex = task.tool === 'codex' ? replaceCodexSandbox(task, session) : undefined;
  const found = hostExecutor(settings);
  const executor = found instanceof Failure ? undefined : found;
  const tool = toolNeeds(task, settings, executor);
  const openCode = startsOpenCode(task) ? new OpenCodeServer(task, session, settings, backend) : undefined;
  const problems = [
    ...backend.problems,
    found,
    ...(openCode?.problems(executor !== undefined && !tool.program) ?? []),
    ...keyProblems(settings, vendorsOf(task, settings).length > 0),
  ];
  return {
    ...site,
    task,
    variables,
    executor,
    tool: { ...tool, env: { ...tool.env, ...codex?.env } },
    openCode,
    session,
    readOnly: task.access !== 'write' || codex?.readOnly === true,
    uploads: namedUploads(task.prompt, settings),
    warnings: [
      ...warnings,
      settings.ask.length > 0 && settings.daemonAccess === 'open' && ASKS_NOBODY,
      toolWarning(task),
      codex?.warning,
    ].filter((text) => typeof text === 'string'),
    problems: problems.filter((problem) => problem instanceof Failure),
  };
}
