import { join } from 'node:path';
import { openBackend, requireReady } from '../../backends/backends.ts';
import type { Backend } from '../../backends/driver.ts';
import { Exit, Failure } from '../../base/failure.ts';
import { isDirectory, realPath, tryLstat } from '../../base/paths.ts';
import { clearForLaunch } from '../../git-guard/disarm.ts';
import { allowedHosts } from '../../sandbox/allow.ts';
import type { HostServices } from '../../sandbox/attachment.ts';
import { usesLfs } from '../../sandbox/guest-git.ts';
import type { SandboxSpec } from '../../sandbox/open.ts';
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

export function boxSpec({ git, ...site }: Site): SandboxSpec {
  return { ...site, allow: allowedHosts(site.settings.allow, git.origin, () => usesLfs(site.workspace)) };
}
