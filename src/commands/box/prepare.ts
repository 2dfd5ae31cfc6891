import { join } from 'node:path';
import { openBackend, requireReady } from '../../backends/backends.ts';
import type { Backend } from '../../backends/driver.ts';
import { Exit, Failure } from '../../base/failure.ts';
import { isDirectory, realPath, tryLstat } from '../../base/paths.ts';
import { shown } from '../../base/table.ts';
import type { Environment } from '../../environment/environment.ts';
import { readEnvironment, settingsIn } from '../../environment/environment.ts';
import { clearForLaunch } from '../../git-guard/disarm.ts';
import type { HostServices, LoadServices } from '../../sandbox/attachment.ts';
import type { SandboxSpec } from '../../sandbox/open.ts';
import type { Settings } from '../../settings/settings.ts';
import { type HostGit, readHostGit } from '../../workspace/host-git.ts';
import { findWorkspace, plainWorkspace, type Workspace } from '../../workspace/workspace.ts';

/** What was found out about the host for a box. */
export interface Site {
  settings: Settings;
  backend: Backend;
  workspace: Workspace;
  git: HostGit;
  environment: Environment;
  services?: HostServices;
}

type Say = (message: string) => void;

function workspaceAt(directory: string): Workspace {
  if (!isDirectory(directory)) throw new Failure(Exit.input, `${shown(directory)} is not a folder.`, 'Check the path.');
  return tryLstat(join(directory, '.git')) ? findWorkspace(directory, 'any') : plainWorkspace(directory);
}

/** A dry run changes nothing here, and leaves what is missing in the backend's `problems`. */
export async function survey(
  general: Settings,
  directory: string,
  say: Say,
  loadServices: LoadServices,
): Promise<Site> {
  const { dryRun, stateDir } = general;
  const planted = dryRun ? [] : await clearForLaunch(stateDir, realPath(directory), say);
  const workspace = workspaceAt(directory);
  const settings = settingsIn(general, workspace);
  const services = await loadServices(settings);
  const backend = await openBackend(settings);
  if (!dryRun) requireReady(backend);
  const git = await readHostGit(workspace, settings, planted);
  return {
    settings,
    backend,
    workspace,
    git,
    services,
    environment: await readEnvironment(settings, workspace, git.origin, say),
  };
}

export async function requireKey({ backend }: Site): Promise<void> {
  const problem = await backend.findMissingKey();
  if (problem) throw problem;
}

export function boxSpec({ settings, backend, workspace, services, environment }: Site): SandboxSpec {
  return { settings, backend, workspace, services, ...environment };
}
