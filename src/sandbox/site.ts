import { BUILT_IN_BACKEND, backendWarnings, CHOSE_BUILT_IN, needsBuiltIn, openBackend } from '../backends/backends.ts';
import type { Backend } from '../backends/driver.ts';
import type { Say } from '../base/output.ts';
import { realPath } from '../base/paths.ts';
import { readEnvironment, settingsIn } from '../environment/environment.ts';
import type { Spec } from '../model/spec.ts';
import { combine } from '../model/spec.ts';
import type { Workspace } from '../model/workspace.ts';
import { originAddress } from '../repo/git.ts';
import { gitAuthorities } from '../repo/git-authorities.ts';
import { gitGaps } from '../repo/git-gaps.ts';
import { hasWriters } from '../repo/guard/baseline.ts';
import { clearForLaunch } from '../repo/guard/disarm.ts';
import { guestGit } from '../repo/guest-git.ts';
import { type HostGit, holdsLogin, type Planted, readHostGit } from '../repo/host-git.ts';
import { forUser } from '../settings/for-user.ts';
import type { Settings } from '../settings/settings.ts';
import type { HostServices } from './services.ts';

/** Who wants a sandbox, and where. */
export interface Place<W> {
  user: string;
  workspace: W;
  planted: Planted[];
  usesUsai: boolean;
  /** With no acq it gets the built-in backend. */
  mayChooseBackend?: boolean;
  /** Without this, git is not run, and the guest gets none of its settings. */
  readsGit(settings: Settings): boolean;
  loadServices(settings: Settings): Promise<HostServices | undefined>;
}

/** What was found out about the host for one sandbox. */
export interface Site<W = Workspace | undefined> {
  /** With those of its repository and its user. */
  settings: Settings;
  backend: Backend;
  workspace: W;
  git: HostGit;
  /** What the operator's settings and git's give every sandbox here. */
  spec: Spec;
  /** The variables in it that a user may set anew. */
  defaults: string[];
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

/** The first step of the way up. It changes nothing. */
export async function examineSite<W extends Workspace | undefined>(
  place: Place<W>,
  general: Settings,
): Promise<Site<W>> {
  const { workspace, planted } = place;
  const given = forUser(settingsIn(general, workspace), place.user);
  const isChosen = place.mayChooseBackend && needsBuiltIn(given);
  const settings = isChosen ? { ...given, backend: BUILT_IN_BACKEND } : given;
  const [git, services, backend] = await Promise.all([
    place.readsGit(settings) ? readHostGit(workspace, settings, planted) : NO_GIT,
    place.loadServices(settings),
    openBackend(settings, { usesUsai: place.usesUsai }),
  ]);
  const warnings = [...(isChosen ? [CHOSE_BUILT_IN] : []), ...backendWarnings(backend, settings)];
  const environment = await readEnvironment(settings, workspace, git.origin && originAddress(git.origin), (message) =>
    warnings.push(message),
  );
  const ofGit = { ...guestGit(git, workspace, settings), authorities: gitAuthorities(git, workspace, settings.home) };
  const spec = combine(environment.spec, ofGit);
  if (workspace && settings.allow.includes('origin') && !git.origin) warnings.push(NO_ORIGIN);
  if (git.repository.some(holdsLogin)) warnings.push(LOGIN_IN_GIT);
  const gaps = workspace ? gitGaps(git, workspace, settings) : [];
  warnings.push(...gaps);
  return { settings, backend, workspace, git, spec, defaults: environment.defaults, services, warnings, gitGaps: gaps };
}
