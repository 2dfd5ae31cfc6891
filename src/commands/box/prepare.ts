import { userInfo } from 'node:os';
import { join } from 'node:path';
import { usaiLogins } from '../../agor/tools/usai-logins.ts';
import { openBackend, requireReady } from '../../backends/backends.ts';
import type { Backend } from '../../backends/driver.ts';
import { Exit, Failure } from '../../base/failure.ts';
import { isDirectory, realPath, tryLstat } from '../../base/paths.ts';
import { shown } from '../../base/table.ts';
import type { Environment } from '../../environment/environment.ts';
import { readEnvironment, settingsIn } from '../../environment/environment.ts';
import { keyProblems } from '../../gate/secrets.ts';
import { clearForLaunch } from '../../git-guard/disarm.ts';
import type { HostServices, LoadServices } from '../../sandbox/attachment.ts';
import type { SandboxSpec } from '../../sandbox/open.ts';
import { forUser } from '../../settings/for-user.ts';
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
  const settings = forUser(settingsIn(general, workspace), userInfo().username);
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

export async function requireKey({ backend, settings }: Site): Promise<void> {
  const problem = keyProblems(settings, settings.usaiFor.length > 0)[0] ?? (await backend.findMissingKey());
  if (problem) throw problem;
}

export function boxSpec({ settings, backend, workspace, services, environment }: Site): SandboxSpec {
  const logins = usaiLogins(settings.usaiFor);
  const env = { ...environment.env, ...logins.env };
  const homeFiles = [...environment.homeFiles, ...logins.homeFiles];
  return { settings, backend, workspace, services, ...environment, env, homeFiles, vendors: logins.hosts };
}
