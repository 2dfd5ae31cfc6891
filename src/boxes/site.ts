import { join, relative } from 'node:path';
import { shellAgent } from '../agents/shell.ts';
import { requireReady, requireSecrets } from '../backends/backends.ts';
import { Exit, Failure } from '../base/failure.ts';
import { hostUser } from '../base/host-user.ts';
import type { Say } from '../base/output.ts';
import { ancestors, isDirectory, tryLstat } from '../base/paths.ts';
import { quoteWord } from '../base/shell.ts';
import { shown } from '../base/table.ts';
import type { Spec } from '../model/spec.ts';
import { combine } from '../model/spec.ts';
import type { Workspace } from '../model/workspace.ts';
import { findWorkspace, plainWorkspace } from '../repo/workspace.ts';
import type { Site } from '../sandbox/site.ts';
import { examineSite, type Place, plantedIn } from '../sandbox/site.ts';
import { loadServices } from '../services/load.ts';
import { keyProblems } from '../settings/keys.ts';
import type { Settings } from '../settings/settings.ts';

export type BoxSite = Site<Workspace>;

function workspaceAt(directory: string): Workspace {
  if (!isDirectory(directory)) throw new Failure(Exit.input, `${shown(directory)} is not a folder.`, 'Check the path.');
  return tryLstat(join(directory, '.git')) ? findWorkspace(directory, 'any') : plainWorkspace(directory);
}

/** A dry run changes nothing here, and leaves what is missing in the backend's `problems`. */
export async function examineFolder(general: Settings, directory: string, say: Say): Promise<BoxSite> {
  const planted = await plantedIn(directory, general, say);
  const place: Place<Workspace> = {
    user: hostUser(),
    workspace: workspaceAt(directory),
    planted,
    usesUsai: true,
    readsGit: () => true,
    loadServices,
  };
  const site = await examineSite(place, general);
  if (!general.dryRun) requireReady(site.backend);
  return site;
}

export async function requireKey({ backend, settings }: BoxSite): Promise<void> {
  const [problem] = keyProblems(settings, settings.usaiFor.length > 0);
  if (problem) throw problem;
  await requireSecrets(backend);
}

export async function boxSpec(site: BoxSite): Promise<Spec> {
  return combine(site.spec, (await shellAgent(site)).spec);
}

/** What a user would not expect of this box. */
export function warningsOf({ workspace, warnings }: BoxSite): string[] {
  const { worktree, gitDir } = workspace;
  const top = gitDir ? undefined : ancestors(worktree).find((folder) => tryLstat(join(folder, '.git')));
  const noGit = (folder: string) =>
    `git does not work in this sandbox, which holds only a part of the repository. Name ${quoteWord(folder)} as DIR, and run commands with -w ${quoteWord(relative(folder, worktree))}.`;
  return top === undefined ? warnings : [...warnings, noGit(top)];
}
