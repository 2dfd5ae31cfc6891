import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod/mini';
import { Failure } from '../base/failure.ts';
import { readText } from '../base/files.ts';
import { someText } from '../base/json.ts';
import { isDirectory, tryLstat } from '../base/paths.ts';
import { signal } from '../base/processes.ts';
import type { Settings } from '../settings/settings.ts';
import type { AgorConfig } from './config.ts';
import { type Executor, findExecutor } from './programs.ts';

/** Which settings the installed Agor understands. A key that it does not know stops a new daemon from starting. */
export interface AgorTraits {
  isNew: boolean;
  cleanupTemplate: boolean;
  environmentRole: boolean;
  terminalSwitch: boolean;
}

const CODE_FOLDERS = ['dist/core', 'dist/daemon', 'dist/executor', 'packages/core/dist', 'apps/agor-daemon/dist'];
const WORDS = {
  isNew: 'executor-response-v1',
  cleanupTemplate: 'executor_cleanup_command_template',
  terminalSwitch: 'allow_web_terminal',
};

function* scripts(folder: string): Generator<string> {
  for (const entry of readdirSync(folder, { withFileTypes: true })) {
    if (entry.isDirectory() && entry.name !== 'node_modules') yield* scripts(join(folder, entry.name));
    else if (entry.isFile() && entry.name.endsWith('.js')) yield join(folder, entry.name);
  }
}

/** Version numbers do not say which settings a release has, so its code is searched for their names. */
export function traitsOf(executor: Executor | undefined, { document }: AgorConfig): AgorTraits {
  const { root, version = '' } = executor ?? {};
  const found = new Set<string>();
  for (const folder of root === undefined ? [] : CODE_FOLDERS.map((name) => join(root, name)).filter(isDirectory)) {
    for (const file of scripts(folder)) {
      const code = readFileSync(file);
      for (const word of Object.values(WORDS)) if (!found.has(word) && code.includes(word)) found.add(word);
    }
  }
  const [major = 0, minor = 0] = version.split('.').map(Number);
  const isNew = found.has(WORDS.isNew) || document.hasIn(['daemon', 'deployment_id']) || major > 0 || minor >= 26;
  return {
    isNew,
    cleanupTemplate: found.has(WORDS.cleanupTemplate),
    // New Agor's code still has this name, in its list of retired keys.
    environmentRole: !isNew,
    terminalSwitch: !isNew || found.has(WORDS.terminalSwitch),
  };
}

/** What new Agor gives up under any template, whatever that runs. */
export function templateCosts(
  { document }: AgorConfig,
  { isNew }: AgorTraits,
): { what: string; fix: string } | undefined {
  if (!isNew) return undefined;
  const always = 'under any template this Agor refuses to delete a branch for good, and has no web terminals.';
  const usesClones = document.getIn(['execution', 'branch_storage', 'default_mode']) === 'clone';
  return {
    what: `${always} It cleans or removes a branch when archiving it only if that is a clone, and worktrees/ and repos/ share a file system that the rest of its data home is not on.`,
    fix: `Archive branches with their files kept.${usesClones ? '' : ' If your disks are so, "agor-sandbox init --write --clone-branches" makes new branches clones.'}`,
  };
}

/** The Agor on PATH, if the settings name another that is older or gone. */
export function upgradedAgor(named: Executor | Failure, settings: Settings): Executor | undefined {
  const found = findExecutor({ ...settings, executor: undefined });
  if (settings.executor === undefined || found instanceof Failure || !found.version) return undefined;
  if (named instanceof Failure) return found;
  return named.version && found.version.localeCompare(named.version, 'en', { numeric: true }) > 0 ? found : undefined;
}

/** The daemon that runs, by the file that "agor daemon start" leaves. One that was started otherwise is not found. */
export function startedDaemon(agorHome: string): { pid: number; startedAt?: number } | undefined {
  const file = join(agorHome, 'daemon.pid');
  const pid = Number(readText(file));
  return pid > 0 && signal(pid, 0) ? { pid, startedAt: tryLstat(file)?.mtimeMs } : undefined;
}

/** What is known of a running daemon, from that file and from its /health. */
export function daemonStart(health: unknown, agorHome: string): { version?: string; startedAt?: number } {
  return {
    version: z.object({ version: someText }).safeParse(health).data?.version,
    startedAt: startedDaemon(agorHome)?.startedAt,
  };
}
