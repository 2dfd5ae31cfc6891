import { existsSync, mkdirSync, readlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { listDir, readText, removeTree } from '../../base/files.ts';
import { copyGuestFile, guestFilesUnder, linkOver, removeLinkOver } from '../../base/guest-files.ts';
import { contains, expandPath, tryLstat } from '../../base/paths.ts';
import type { GuestLink } from '../../guest/job.ts';
import { guestDir } from '../../sandbox/layout.ts';
import type { Bind } from '../../sandbox/plan.ts';
import type { Settings } from '../../settings/settings.ts';
import type { UserSettings } from './tool.ts';
import { TOOLS } from './tools.ts';

/*
 * The user's settings and our briefing are written to the guest's read-only folder, and linked to from where the tool
 * looks. In a state folder, a file that is in a link's way steps aside until the link has gone.
 */

const STAGE = 'agent-settings';

export interface InstructionRequest {
  tool: string | undefined;
  state: string | undefined;
  runDir: string;
  briefing: string;
}

function hostFolder({ folder, variable }: UserSettings, home: string): string {
  return (variable && process.env[variable]) || join(home, folder);
}

/** The host's files and folders that apply to this tool. */
export function findUserSettings(tool: string | undefined, { home, agentSettings }: Settings): string[] {
  const known = TOOLS.get(tool)?.settings;
  if (!known || !agentSettings) return [];
  const inside = (names: string[]) =>
    names.map((name) => join(hostFolder(known, home), name)).filter((path) => existsSync(path));
  const elsewhere = known.elsewhere.map((path) => expandPath(path, home, '/')).filter((path) => existsSync(path));
  return [...inside(known.entries), ...inside(known.config).slice(0, 1), ...elsewhere];
}

/** Takes away the last turn's links. No sandbox may be at work in the folder. */
function unlink(folder: string, { entries, config }: UserSettings): void {
  for (const path of [...entries, ...config].map((name) => join(folder, name))) {
    if (tryLstat(path)?.isSymbolicLink() && readlinkSync(path).includes(`/${STAGE}/`)) removeTree(path);
    removeLinkOver(path);
  }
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
  { tool, state, runDir, briefing }: InstructionRequest,
  settings: Settings,
  canBind: boolean,
) {
  const result = { links: [] as GuestLink[], binds: [] as Bind[] };
  const known = TOOLS.get(tool)?.settings;
  if (!known || !state) return result;
  const [root, host] = [join(guestDir(runDir), STAGE), hostFolder(known, settings.home)];
  const [stage, own] = [join(root, 'user'), known.part && join(state, known.part)];
  mkdirSync(stage, { recursive: true });
  if (own) unlink(own, known);

  const sources = findUserSettings(tool, settings);
  const copier = sources.length > 0 ? await import('./settings-copy.ts') : undefined;
  const copy = copier?.settingsCopier(settings, host, known.importing);
  for (const [index, source] of sources.entries()) {
    const name = basename(source);
    if (dirname(source) !== host) {
      const [target, isPolicy] = [join(root, String(index)), !contains(settings.home, source)];
      copy?.(source, target, isPolicy ? known.dropped : undefined);
      if (isPolicy && canBind) result.binds.push({ source: target, path: source, readOnly: true });
      else
        result.links.push({
          path: isPolicy ? source : `~/${relative(settings.home, source)}`,
          target,
          overrides: !isPolicy,
        });
    } else if (known.config.includes(name)) {
      writeFileSync(join(stage, known.config[0] ?? name), copier?.cleanConfig(source, known.dropped) ?? '');
    } else {
      copy?.(source, join(stage, name));
      // A hook or an import may name it by its whole path.
      result.links.push({ path: source, target: join(stage, name), isOptional: true });
    }
  }
  if (known.briefing) addBriefing(stage, own || undefined, known.briefing, briefing);
  for (const name of listDir(stage)) {
    if (own) linkOver(join(own, name), join(stage, name));
    else
      result.links.push({
        path: `~/${known.folder}/${name}`,
        target: join(stage, name),
        overrides: true,
        isOptional: true,
      });
  }
  // The folder is there already if --home shows a part of it.
  if (own) result.links.push({ path: `~/${known.folder}`, target: own, overrides: true, isOptional: true });
  return result;
}
