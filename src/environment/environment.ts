import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import type { Say } from '../base/output.ts';
import { contains } from '../base/paths.ts';
import { findRule } from '../model/rules.ts';
import type { Spec } from '../model/spec.ts';
import { repoNames, storedHosts } from '../model/stored-rules.ts';
import type { Workspace } from '../model/workspace.ts';
import { formatHostPort, type HostPort } from '../net/hosts.ts';
import { type GuestLink, type HomeFile, PNPM_STORE } from '../protocol/job.ts';
import { configuredDaemon } from '../settings/agor-config.ts';
import type { Settings } from '../settings/settings.ts';
import { allowedHosts } from './allow.ts';
import { fromHome } from './from-home.ts';

/** What the operator's settings give a guest, besides its workspace. */
export interface Environment {
  spec: Spec;
  /** The variables that a user may set anew. A toolchain's are not among them: their paths are what is mounted. */
  defaults: string[];
}

const QUIET_TOOLS = {
  // uv's cache is on another mount than the workspace, and it would warn of that at every install.
  UV_LINK_MODE: 'copy',
  // These remember their look for a newer version only if that got through, and would be denied it every time.
  npm_config_update_notifier: 'false',
  pnpm_config_update_notifier: 'false',
};

/** The settings of this workspace's repository. */
export function settingsIn(settings: Settings, workspace: Workspace | undefined): Settings {
  return workspace ? settings.forRepo(repoNames(workspace, settings.dataHome)) : settings;
}

/** A mirror is used only where it can be reached: its preset is allowed, or one of its hosts. */
async function usableMirrors(
  { allow, home, stateDir, dataHome }: Settings,
  workspace: Workspace | undefined,
  say: Say,
) {
  const rules = [...allow, ...storedHosts(stateDir, workspace ? repoNames(workspace, dataHome) : [])];
  if (rules.every((rule) => rule === 'origin')) return [];
  return [...(await import('./mirrors/mirrors.ts')).findMirrors(home, say)].flatMap(([preset, mirror]) => {
    if (allow.includes(preset) || mirror.hosts.length === 0) return mirror;
    return mirror.hosts.some(({ host, port = 443 }) => findRule(rules, { host, port })) ? { ...mirror, hosts: [] } : [];
  });
}

function findPnpmStore(home: string): string | undefined {
  const { PNPM_HOME, XDG_DATA_HOME } = process.env;
  const data = XDG_DATA_HOME || join(home, process.platform === 'darwin' ? 'Library' : '.local/share');
  const store = resolve(PNPM_HOME || join(data, 'pnpm'), 'store');
  return existsSync(store) ? store : undefined;
}

export async function readEnvironment(
  settings: Settings,
  workspace: Workspace | undefined,
  origin: HostPort | undefined,
  say: Say,
): Promise<Environment> {
  const own = fromHome(settings, workspace?.worktree);
  const mirrors = await usableMirrors(settings, workspace, say);
  const defaults = Object.assign({}, QUIET_TOOLS, ...mirrors.map(({ env }) => env));
  const isShown = ({ path }: HomeFile) => own.links.some((link) => contains(link.path, path));
  const spec = {
    ...own,
    allow: [...allowedHosts(settings.allow, origin), ...mirrors.flatMap(({ hosts }) => hosts)],
    ask: settings.ask.flatMap((entry) => (entry === '*' ? entry : allowedHosts([entry], origin).map(formatHostPort))),
    closed: settings.daemonAccess === 'open' ? [] : await configuredDaemon(settings.agorHome),
    authorities: mirrors.flatMap(({ authority }) => authority ?? []),
    env: { ...own.env, ...defaults },
    homeFiles: mirrors.flatMap(({ files = [] }) => files).filter((file) => !isShown(file)),
    pnpmStore: findPnpmStore(settings.home),
  };
  return { spec, defaults: Object.keys(defaults) };
}

/** Sends what package managers download to a folder that lasts. pip, uv and Bun follow the XDG variables. */
export function packageCaches(folder: string): { env: Record<string, string>; links: GuestLink[] } {
  const inHome = [
    '.npm',
    PNPM_STORE,
    '.yarn/berry',
    '.cargo/registry',
    '.cargo/git',
    '.m2/repository',
    '.m2/wrapper',
    '.gradle/caches',
    '.gradle/wrapper',
  ];
  return {
    env: { GOMODCACHE: join(folder, 'go') },
    links: inHome.map((path) => ({
      path: `~/${path}`,
      target: join(folder, path.slice(1)),
      makesTarget: true,
      isOptional: true,
    })),
  };
}
