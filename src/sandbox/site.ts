import { join } from 'node:path';
import { backendWarnings, openBackend } from '../backends/backends.ts';
import type { Backend } from '../backends/driver.ts';
import { listDir } from '../base/files.ts';
import type { Say } from '../base/output.ts';
import { isDirectory, realPath, tryLstat } from '../base/paths.ts';
import { type Environment, readEnvironment, settingsIn } from '../environment/environment.ts';
import { gitGaps } from '../repo/git-gaps.ts';
import { hasWriters } from '../repo/guard/baseline.ts';
import { clearForLaunch } from '../repo/guard/disarm.ts';
import { allEntries, type HostGit, holdsLogin, type Planted, readHostGit } from '../repo/host-git.ts';
import type { Workspace } from '../repo/workspace.ts';
import { forUser } from '../settings/for-user.ts';
import type { Settings } from '../settings/settings.ts';
import type { HostServices, LoadServices } from './services.ts';

/** Who wants a sandbox, and where. */
export interface Place<W> {
  user: string;
  workspace: W;
  planted: Planted[];
  usesUsai: boolean;
  /** Without this, git is not run, and the guest gets none of its settings. */
  readsGit(settings: Settings): boolean;
}

/** What was found out about the host for one sandbox. */
export interface Findings<W> {
  /** With those of its repository and its user. */
  settings: Settings;
  backend: Backend;
  workspace: W;
  git: HostGit;
  environment: Environment;
  services?: HostServices;
  warnings: string[];
  /** Those of the warnings that say how git in the sandbox differs from the host's. */
  gitGaps: string[];
}

const NO_GIT: HostGit = { user: [], repository: [], files: {}, inPlace: [] };
const NO_ORIGIN = '--allow origin opens nothing here, because this folder has no origin on the network.';

const LOGIN_IN_GIT =
  "the repository's own git config holds a password or a token, and the sandbox can read that file. Take it out of the URL or the extraHeader, and give it with --secret.";

/** Undoes, or marks as not to be believed, what live tasks have planted. It comes before the workspace is read. */
export async function plantedIn(directory: string | undefined, { stateDir, dryRun }: Settings, say: Say) {
  if (directory === undefined || dryRun || !hasWriters(stateDir)) return [];
  return clearForLaunch(stateDir, realPath(directory), say);
}

async function gapsIn(workspace: Workspace | undefined, git: HostGit, settings: Settings): Promise<string[]> {
  const gitDir = workspace?.gitDir;
  if (!gitDir) return [];
  const folder = join(gitDir, 'hooks');
  const hooks = isDirectory(folder) ? listDir(folder).map((name) => `hooks/${name}`) : [];
  const read = ['info/exclude', 'info/attributes', 'hooks', ...hooks].map((name) => join(gitDir, name));
  const links = read.filter((path) => tryLstat(path)?.isSymbolicLink());
  const namesFolder = allEntries(git).some(([key]) => /^(core\.hookspath|lfs\.storage)$/.test(key));
  if (links.length === 0 && !namesFolder) return [];
  return gitGaps(git, links, workspace, settings);
}

/** The first step of the way up. It changes nothing. */
export async function examine<W extends Workspace | undefined>(
  place: Place<W>,
  general: Settings,
  loadServices: LoadServices,
): Promise<Findings<W>> {
  const { workspace, planted } = place;
  const settings = forUser(settingsIn(general, workspace), place.user);
  const [git, services, backend] = await Promise.all([
    place.readsGit(settings) ? readHostGit(workspace, settings, planted) : NO_GIT,
    loadServices(settings),
    openBackend(settings, { usesUsai: place.usesUsai }),
  ]);
  const warnings = backendWarnings(backend, settings);
  const environment = await readEnvironment(settings, workspace, git, (message) => warnings.push(message));
  if (workspace && settings.allow.includes('origin') && !git.origin) warnings.push(NO_ORIGIN);
  if (git.repository.some(holdsLogin)) warnings.push(LOGIN_IN_GIT);
  const gitGaps = await gapsIn(workspace, git, settings);
  warnings.push(...gitGaps);
  return { settings, backend, workspace, git, environment, services, warnings, gitGaps };
}
