import { join, relative } from 'node:path';
import { usaiLogins } from '../agents/usai-logins.ts';
import { requireReady, requireSecrets } from '../backends/backends.ts';
import { Exit, Failure } from '../base/failure.ts';
import type { Say } from '../base/output.ts';
import { ancestors, isDirectory, tryLstat } from '../base/paths.ts';
import { quoteWord } from '../base/shell.ts';
import { shown } from '../base/table.ts';
import type { LeaseHandle } from '../lease/handle.ts';
import type { SandboxPlan } from '../model/plan.ts';
import { keyProblems } from '../model/secrets.ts';
import { guestGit } from '../repo/guest-git.ts';
import { findWorkspace, plainWorkspace, type Workspace } from '../repo/workspace.ts';
import type { SandboxSpec } from '../sandbox/open.ts';
import type { LoadServices } from '../sandbox/services.ts';
import { examine, type Findings, type Place, plantedIn } from '../sandbox/site.ts';
import type { Settings } from '../settings/settings.ts';
import { type Entrance, enter, type JobSetup, writeJobSetup } from './command.ts';
import { settingsOfBox } from './given-settings.ts';
import { hostUser } from './host-user.ts';

export type BoxFindings = Findings<Workspace>;

function workspaceAt(directory: string): Workspace {
  if (!isDirectory(directory)) throw new Failure(Exit.input, `${shown(directory)} is not a folder.`, 'Check the path.');
  return tryLstat(join(directory, '.git')) ? findWorkspace(directory, 'any') : plainWorkspace(directory);
}

/** A dry run changes nothing here, and leaves what is missing in the backend's `problems`. */
export async function examineHost(
  general: Settings,
  directory: string,
  say: Say,
  loadServices: LoadServices,
): Promise<BoxFindings> {
  const planted = await plantedIn(directory, general, say);
  const place: Place<Workspace> = {
    user: hostUser(),
    workspace: workspaceAt(directory),
    planted,
    usesUsai: true,
    readsGit: () => true,
  };
  const findings = await examine(place, general, loadServices);
  if (!general.dryRun) requireReady(findings.backend);
  return findings;
}

export async function requireKey({ backend, settings }: BoxFindings): Promise<void> {
  const [problem] = keyProblems(settings, settings.usaiFor.length > 0);
  if (problem) throw problem;
  await requireSecrets(backend);
}

export function boxSpec({ settings, backend, workspace, services, environment }: BoxFindings): SandboxSpec {
  const logins = usaiLogins(settings.usaiFor);
  const env = { ...environment.env, ...logins.env };
  const homeFiles = [...environment.homeFiles, ...logins.homeFiles];
  return { settings, backend, workspace, services, ...environment, env, homeFiles, vendors: logins.hosts };
}

/** What a user would not expect of this box. */
export function warningsOf({ workspace, warnings }: BoxFindings): string[] {
  const { worktree, gitDir } = workspace;
  const top = gitDir ? undefined : ancestors(worktree).find((folder) => tryLstat(join(folder, '.git')));
  const noGit = (folder: string) =>
    `git does not work in this sandbox, which holds only a part of the repository. Name ${quoteWord(folder)} as DIR, and run commands with -w ${quoteWord(relative(folder, worktree))}.`;
  return top === undefined ? warnings : [...warnings, noGit(top)];
}

/** Writes down what every command in the new sandbox is given. */
export async function setUp(
  { settings, git, workspace }: BoxFindings,
  handle: LeaseHandle,
  plan: SandboxPlan,
  own: Pick<JobSetup, 'secrets'> & { env?: Record<string, string> },
): Promise<Entrance> {
  const { env, homeFiles } = guestGit(git, workspace, settings);
  const setup = { ...own, env: { ...env, ...own.env }, homeFiles, keyFile: settings.usaiKeyFile };
  await handle.whileOpen(() => writeJobSetup(plan, { version: 1, ...setup, settings: settingsOfBox(settings) }));
  return { ...enter(handle.stateDir, handle.name), handle };
}
