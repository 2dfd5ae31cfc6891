import { existsSync, mkdirSync, readlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { listDir, readText, removeTree } from '../base/files.ts';
import {
  copyGuestFile,
  guestFilesUnder,
  linkOver,
  makeRealFolder,
  namesUnderLinks,
  removeLinkOver,
} from '../base/guest-files.ts';
import { expandPath, tryLstat } from '../base/paths.ts';
import type { Plan } from '../model/plan.ts';
import type { Mount } from '../model/spec.ts';
import type { Workspace } from '../model/workspace.ts';
import type { GuestLink } from '../protocol/job.ts';
import type { Settings } from '../settings/settings.ts';
import { checkoutBinds } from './checkout-settings.ts';
import { settingsFolder } from './folder.ts';
import type { UserSettings } from './tool.ts';
import { TOOLS } from './tools.ts';

/*
 * The user's settings and our briefing are written to a read-only mount, and linked to from where the tool
 * looks. In an agent folder, a file that is in a link's way steps aside until the link has gone.
 */

export interface InstructionRequest {
  tool: string | undefined;
  state: string | undefined;
  plan: Plan;
  workspace: Workspace | undefined;
  briefing: string;
}

export interface Showing {
  links: GuestLink[];
  binds: Mount[];
}

function isAmong(name: string, patterns: string[]): boolean {
  return patterns.some((each) => (each.startsWith('*') ? name.endsWith(each.slice(1)) : name === each));
}

function hostFolder({ folder, variable }: UserSettings, home: string): string {
  return (variable && process.env[variable]) || join(home, folder);
}

/** The host's files and folders that apply to this tool. */
export function findUserSettings(tool: string | undefined, { home, agentSettings }: Settings): string[] {
  const known = TOOLS.get(tool)?.settings;
  if (!known || !agentSettings) return [];
  const folder = hostFolder(known, home);
  const inside = (names: string[]) => names.map((name) => join(folder, name)).filter((path) => existsSync(path));
  const entries = listDir(folder).filter((name) => isAmong(name, known.entries));
  const elsewhere = known.elsewhere.map((path) => expandPath(path, home, '/')).filter((path) => existsSync(path));
  return [...inside(entries), ...inside(known.config), ...elsewhere];
}

/** Takes away the last turn's links. No sandbox may be at work in the folder. */
function unlink(folder: string, isNamed: (name: string) => boolean): void {
  for (const name of namesUnderLinks(folder).filter(isNamed)) {
    const path = join(folder, name);
    if (tryLstat(path)?.isSymbolicLink() && readlinkSync(path).includes('agent-settings/')) removeTree(path);
    removeLinkOver(path);
  }
}

/** A folder that the tool writes to stays its own, and gets a link for each entry. */
function linkInState(own: string, stage: string, { writes }: UserSettings): void {
  for (const name of listDir(stage)) if (name !== writes) linkOver(join(own, name), join(stage, name));
  if (!writes) return;
  const isVisible = (name: string) => /^[^.]/.test(name);
  makeRealFolder(own, writes);
  unlink(join(own, writes), isVisible);
  for (const name of listDir(join(stage, writes)).filter(isVisible))
    linkOver(join(own, writes, name), join(stage, writes, name));
}

function addBriefing(stage: string, own: string | undefined, name: string, briefing: string): void {
  // Codex reads an override in place of AGENTS.md.
  const override = join(stage, name.replace('.md', '.override.md'));
  const file = tryLstat(override) ? override : join(stage, name);
  const [top = ''] = name.split('/');
  // What the agent has kept there for itself still counts, where the user has nothing.
  if (own && !tryLstat(join(stage, top))) {
    const kept = top === name ? [name] : guestFilesUnder(join(own, top)).map((path) => join(top, path));
    for (const path of kept) copyGuestFile(join(own, path), dirname(stage), join(basename(stage), path));
  }
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, `${readText(file, Number.POSITIVE_INFINITY) ?? ''}\n\n${briefing}`.trimStart());
}

/** Returns what the job needs in order to see them. A backend that can mount a folder elsewhere gets `binds`. */
export async function giveInstructions(
  { tool, state, plan: { mounts, takesBinds: canBind = false }, workspace, briefing }: InstructionRequest,
  settings: Settings,
): Promise<Showing> {
  const nothing = { links: [], binds: [] };
  const known = TOOLS.get(tool)?.settings;
  if (!state) return nothing;
  for (const name of listDir(settingsFolder(state))) removeTree(join(settingsFolder(state), name));
  if (!known) return nothing;
  const [stage, own] = [join(settingsFolder(state), 'user'), known.part && join(state, known.part)];
  const inHome = `~/${known.folder}`;
  mkdirSync(stage, { recursive: true });
  if (own) unlink(own, (name) => isAmong(name, [...known.entries, ...known.config]));

  const sources = findUserSettings(tool, settings);
  const folders = { host: hostFolder(known, settings.home), guest: own || inHome };
  const stager = sources.length > 0 ? await import('./settings-stage.ts') : undefined;
  const { links, binds }: Showing =
    stager?.stageSettings(sources, { known, folders, state, workspace, stage, canBind }, settings) ?? nothing;
  if (known.briefing) addBriefing(stage, own || undefined, known.briefing, briefing);
  if (own) linkInState(own, stage, known);
  // The folder is there already if --home shows a part of it, or the image has one.
  const inFolder = own
    ? [{ path: inHome, target: own }]
    : listDir(stage).map((name) => ({ path: `${inHome}/${name}`, target: join(stage, name) }));
  if (canBind && own && known.inCheckout && workspace?.record) {
    binds.push(...(await checkoutBinds({ known, workspace, own, stage, mounts }, settings)));
  }
  return { binds, links: [...links, ...inFolder.map((link) => ({ ...link, overrides: true, isOptional: true }))] };
}
