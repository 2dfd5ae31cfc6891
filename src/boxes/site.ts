import { join, relative, resolve } from 'node:path';
import { shellAgent } from '../agents/shell.ts';
import { isModelKey } from '../agents/tools.ts';
import { requireReady, requireSecrets } from '../backends/backends.ts';
import { Exit, Failure } from '../base/failure.ts';
import { hostUser } from '../base/host-user.ts';
import { type Say, warn } from '../base/output.ts';
import { isDirectory, realPath, tryLstat } from '../base/paths.ts';
import { shown } from '../base/table.ts';
import { variablesOf } from '../environment/variables.ts';
import type { Spec } from '../model/spec.ts';
import { combine } from '../model/spec.ts';
import type { Workspace } from '../model/workspace.ts';
import { findWorkspace, plainWorkspace, topOf } from '../repo/workspace.ts';
import type { Site } from '../sandbox/site.ts';
import { examineSite, type Place, plantedIn } from '../sandbox/site.ts';
import { loadServices } from '../services/load.ts';
import { keyProblems } from '../settings/keys.ts';
import type { Invocation, Settings } from '../settings/settings.ts';
import { withoutKeys } from './app.ts';

export type BoxSite = Site<Workspace>;

function workspaceAt(directory: string): Workspace {
  if (!isDirectory(directory)) throw new Failure(Exit.input, `${shown(directory)} is not a folder.`, 'Check the path.');
  return tryLstat(join(directory, '.git')) ? findWorkspace(directory, 'any') : plainWorkspace(directory);
}

/** A dry run changes nothing here, and leaves what is missing in the backend's `problems`. */
export async function examineFolder(general: Settings, directory: string, say: Say, isApp = false): Promise<BoxSite> {
  const planted = await plantedIn(directory, general, say);
  const place: Place<Workspace> = {
    user: hostUser(),
    workspace: workspaceAt(directory),
    planted,
    usesUsai: !isApp,
    readsGit: () => true,
    loadServices,
    mayChooseBackend: true,
  };
  const site = await examineSite(place, general);
  if (!general.dryRun) requireReady(site.backend);
  return isApp ? { ...site, settings: withoutKeys(site.settings), spec: { ...site.spec, isApp } } : site;
}

export async function requireKey({ backend, settings }: BoxSite): Promise<void> {
  const [problem] = keyProblems(settings, settings.usaiFor.length > 0);
  if (problem) throw problem;
  await requireSecrets(backend);
}

/** Those of `--env`. */
export function variablesFor({ settings, spec }: BoxSite): Record<string, string> {
  const given = Object.entries(variablesOf(settings, warn));
  return Object.fromEntries(given.filter(([name]) => !spec.isApp || !isModelKey(name)));
}

export async function boxSpec(site: BoxSite): Promise<Spec> {
  return combine(site.spec, (await shellAgent(site)).spec);
}

/** What DIR stands for: the folder that a sandbox holds, and the one in it where commands start. */
export function readDirectory({ words: [given = '.'], settings }: Invocation) {
  const directory = topOf(resolve(given), settings);
  return { directory, subfolder: relative(realPath(directory), realPath(resolve(given))) || undefined };
}
