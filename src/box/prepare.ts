import { join } from 'node:path';
import { Exit, Failure } from '../base/failure.ts';
import { contains, isDirectory, peek, realPath } from '../base/paths.ts';
import type { Settings } from '../base/settings.ts';
import { checkGlobalKey } from '../sandbox/acq/acq.ts';
import { allowedHosts } from '../sandbox/allow.ts';
import type { Attachment, AttachmentRequest, HostServices } from '../sandbox/attachment.ts';
import { openBackend, requireReady } from '../sandbox/backend.ts';
import { planSandbox } from '../sandbox/compose.ts';
import { type GitFacts, readGitFacts } from '../sandbox/guest-git.ts';
import { runDirOf } from '../sandbox/layout.ts';
import { guardLive } from '../sandbox/live.ts';
import type { Backend, SandboxPlan } from '../sandbox/plan.ts';
import { findWorkspace, plainWorkspace, type Workspace } from '../workspace/workspace.ts';
import { shown } from './text.ts';

/** What was found out about the host for a box. */
export interface Site {
  settings: Settings;
  backend: Backend;
  workspace: Workspace;
  git: GitFacts;
  services?: HostServices;
}

type Say = (message: string) => void;

function workspaceAt(directory: string): Workspace {
  if (!isDirectory(directory)) throw new Failure(Exit.input, `${shown(directory)} is not a folder.`, 'Check the path.');
  return peek(join(directory, '.git')) ? findWorkspace(directory, 'any') : plainWorkspace(directory);
}

/** What live sandboxes did to this repository is undone before it is believed. */
async function guardedWorkspace(stateDir: string, directory: string, say: Say): Promise<Workspace> {
  const real = realPath(directory);
  const holdsIt = (worktree?: string) => worktree !== undefined && contains(worktree, real);
  await guardLive(stateDir, say, ({ worktree }) => holdsIt(worktree));
  const { gitDir } = workspaceAt(directory);
  if (gitDir)
    await guardLive(stateDir, say, ({ worktree, plan }) => !holdsIt(worktree) && plan?.guard?.gitDir === gitDir);
  return workspaceAt(directory);
}

/** A dry run changes nothing here, and leaves what is missing in the backend's `problems`. */
export async function survey(settings: Settings, directory: string, say: Say, services?: HostServices): Promise<Site> {
  const { dryRun, stateDir } = settings;
  const workspace = dryRun ? workspaceAt(directory) : await guardedWorkspace(stateDir, directory, say);
  const backend = await openBackend(settings);
  if (!dryRun) requireReady(backend);
  return { settings, backend, workspace, git: await readGitFacts(workspace, settings), services };
}

export async function requireKey({ backend, settings }: Site): Promise<void> {
  const problem = await checkGlobalKey(backend, settings);
  if (problem) throw problem;
}

export function attachmentRequest({ settings, workspace }: Site, name: string): AttachmentRequest {
  return { name, runDir: runDirOf(settings.stateDir, name), worktree: workspace.worktree };
}

/** Refuses what is unsafe, and writes nothing. `started` holds the services' real ports. */
export function planBox(site: Site, name: string, started?: Attachment): SandboxPlan {
  const { settings, backend, workspace, git, services } = site;
  return planSandbox(settings, backend, {
    name,
    workspace,
    allow: allowedHosts(settings.allow, git.origin),
    attachment: started ?? services?.preview(attachmentRequest(site, name)),
    ...services?.sensitive,
  });
}
