import { join } from 'node:path';
import { openBackend, requireReady } from '../../backends/backends.ts';
import type { Backend } from '../../backends/driver.ts';
import { Exit, Failure } from '../../base/failure.ts';
import { isDirectory, realPath, tryLstat } from '../../base/paths.ts';
import { clearForLaunch } from '../../git-guard/disarm.ts';
import { allowedHosts } from '../../sandbox/allow.ts';
import type { Attachment, AttachmentRequest, HostServices } from '../../sandbox/attachment.ts';
import { planSandbox } from '../../sandbox/compose.ts';
import { usesLfs } from '../../sandbox/guest-git.ts';
import { runDirOf } from '../../sandbox/layout.ts';
import type { SandboxPlan } from '../../sandbox/plan.ts';
import type { Settings } from '../../settings/settings.ts';
import { type HostGit, readHostGit } from '../../workspace/host-git.ts';
import { findWorkspace, plainWorkspace, type Workspace } from '../../workspace/workspace.ts';
import { shown } from './text.ts';

/** What was found out about the host for a box. */
export interface Site {
  settings: Settings;
  backend: Backend;
  workspace: Workspace;
  git: HostGit;
  services?: HostServices;
}

type Say = (message: string) => void;

function workspaceAt(directory: string): Workspace {
  if (!isDirectory(directory)) throw new Failure(Exit.input, `${shown(directory)} is not a folder.`, 'Check the path.');
  return tryLstat(join(directory, '.git')) ? findWorkspace(directory, 'any') : plainWorkspace(directory);
}

/** A dry run changes nothing here, and leaves what is missing in the backend's `problems`. */
export async function survey(settings: Settings, directory: string, say: Say, services?: HostServices): Promise<Site> {
  const { dryRun, stateDir } = settings;
  const planted = dryRun ? [] : await clearForLaunch(stateDir, realPath(directory), say);
  const workspace = workspaceAt(directory);
  const backend = await openBackend(settings);
  if (!dryRun) requireReady(backend);
  return { settings, backend, workspace, git: await readHostGit(workspace, settings, planted), services };
}

export async function requireKey({ backend }: Site): Promise<void> {
  const problem = await backend.findMissingKey();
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
    allow: allowedHosts(settings.allow, git.origin, () => usesLfs(workspace)),
    attachment: started ?? services?.preview(attachmentRequest(site, name)),
    ...services?.sensitive,
  });
}
