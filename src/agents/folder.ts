import { rmSync, symlinkSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import * as z from 'zod/mini';
import { listDir, makePrivateDir, removeTree, writeAtomic } from '../base/files.ts';
import { copyGuestFile, makeRealFolder } from '../base/guest-files.ts';
import { digest } from '../base/ids.ts';
import { contains, realPath, tryLstat } from '../base/paths.ts';
import { isAlive } from '../base/processes.ts';
import { optionalText, readRecord } from '../base/record.ts';
import type { Lease } from '../lease/lease.ts';
import { withLock } from '../model/lock.ts';
import type { Mount } from '../model/spec.ts';
import { GEMINI_HOME } from './gemini.ts';
import { TOOLS } from './tools.ts';

const stateSchema = z.object({
  version: z.literal(1),
  user: z.string(),
  worktree: z.string(),
  /** Agor deleted the branch for good. An archived branch has no folder either, but can come back. */
  deleted: z.optional(z.boolean()),
  /** The stamp of the last import that was copied in. */
  imported: optionalText,
  /** The places in the folder that are links to paths of `--home`. */
  shown: z.optional(z.array(z.string())),
});

/** Describes one agent folder. It lies beside the folder, where no guest can write. */
export type StateRecord = z.infer<typeof stateSchema>;

export interface AgentState extends StateRecord {
  folder: string;
}

/** Where the tools keep conversations and caches, inside an agent folder. */
export const STATE_PARTS = { data: 'data', cache: 'cache', claude: 'claude', codex: 'codex', gemini: 'gemini' };

export const PACKAGES = `${STATE_PARTS.cache}/packages`;

export const TOOL_STATES = [...TOOLS.values()].flatMap(({ state }) => state ?? []);

/** A user has a further folder for each further sandbox of theirs that is live in the branch at once. */
export function agentFolder(stateDir: string, user: string, worktree: string, index = 0): string {
  const name = index === 0 ? digest(user, worktree) : digest(user, worktree, String(index));
  return join(realPath(stateDir), 'agents', name);
}

/**
 * The copies of the user's settings for the sandbox that has this folder. Claude Code sends a rule to its model again
 * whenever the rule's real path has changed, so they are at the same place in each turn.
 */
export function settingsFolder(folder: string): string {
  return `${folder}.agent-settings`;
}

/** The guest's home. It is a mount of its own, so no guest can put a link in its place. The host reads nothing in it. */
export function homeFolder(folder: string): string {
  return `${folder}.home`;
}

export function stateMounts(folder: string): Mount[] {
  return [
    { path: folder, readOnly: false },
    { path: homeFolder(folder), readOnly: false, isHome: true },
    { path: settingsFolder(folder), readOnly: true },
  ];
}

/** Held while a branch's folders are chosen or changed, and while its ledger is. */
export function branchLock(worktree: string): string {
  return `state-${digest(worktree)}`;
}

export function withBranchLock<T>(stateDir: string, worktree: string, work: () => T | Promise<T>): Promise<T> {
  return withLock(stateDir, branchLock(worktree), work);
}

export function stateVariables(folder: string): Record<string, string> {
  const all = [{ XDG_CACHE_HOME: STATE_PARTS.cache }, ...TOOL_STATES.map(({ variables }) => variables)];
  return Object.fromEntries(all.flatMap(Object.entries).map(([name, part]) => [name, join(folder, part)]));
}

/** From 22.1 on, Node keeps compiled code here, which shortens the executor's start. It writes it all as it exits. */
export function compileCache(folder: string): Record<string, string> {
  return { NODE_COMPILE_CACHE: join(folder, STATE_PARTS.cache, 'node') };
}

export function readState(folder: string): StateRecord | undefined {
  return readRecord(`${folder}.json`, stateSchema);
}

export function writeState({ folder, ...record }: AgentState): void {
  makePrivateDir(dirname(folder));
  writeAtomic(`${folder}.json`, JSON.stringify(record));
}

/** No sandbox may be at work in the folder. */
export function removeSnapshots(folder: string): void {
  for (const path of TOOL_STATES.flatMap(({ snapshots = [] }) => snapshots).map((part) => join(folder, part))) {
    if (realPath(dirname(path)) === dirname(path)) removeTree(path);
  }
}

/** Lays a folder out for a task. No sandbox may be at work in it. */
export function prepareState(stateDir: string, folder: string, user: string, worktree: string): void {
  makePrivateDir(folder);
  makePrivateDir(settingsFolder(folder));
  makeRealFolder(dirname(folder), basename(homeFolder(folder)));
  for (const part of [...Object.values(STATE_PARTS), GEMINI_HOME]) makeRealFolder(folder, part);
  removeSnapshots(folder);
  const gemini = join(folder, GEMINI_HOME, '.gemini');
  if (!tryLstat(gemini)) symlinkSync(join('..', STATE_PARTS.gemini), gemini);
  const first = agentFolder(stateDir, user, worktree);
  for (const path of folder === first ? [] : TOOL_STATES.flatMap(({ own }) => own)) {
    const isNewer = (tryLstat(join(first, path))?.mtimeMs ?? 0) > (tryLstat(join(folder, path))?.mtimeMs ?? 0);
    if (isNewer) copyGuestFile(join(first, path), folder, path);
  }
  const record = readState(folder);
  if (!record || record.deleted) writeState({ ...record, version: 1, folder, user, worktree, deleted: undefined });
}

/** A damaged record is passed over, and so its folder is never dropped. */
export function listStates(stateDir: string): AgentState[] {
  const parent = join(realPath(stateDir), 'agents');
  return listDir(parent)
    .filter((name) => name.endsWith('.json'))
    .flatMap((name) => {
      const folder = join(parent, name.slice(0, -'.json'.length));
      try {
        const record = readState(folder);
        return record ? { ...record, folder } : [];
      } catch {
        return [];
      }
    });
}

export function markDeleted(stateDir: string, paths: string[]): void {
  for (const state of listStates(stateDir)) {
    if (paths.some((path) => contains(path, state.worktree))) writeState({ ...state, deleted: true });
  }
}

export function dropState({ folder }: AgentState): void {
  removeTree(folder);
  removeTree(homeFolder(folder));
  removeTree(settingsFolder(folder));
  rmSync(`${folder}.json`, { force: true });
}

/** A spare has a folder mounted, but nothing runs in it until a task has claimed it. */
export function leaseHolding(leases: Lease[], folder: string | undefined): Lease | undefined {
  return leases.find(
    ({ kind, stateFolder, lent = [], plan }) =>
      kind !== 'spare' &&
      folder !== undefined &&
      (stateFolder === folder ||
        lent.some((each) => each.folder === folder && isAlive(each.owner)) ||
        plan?.mounts.some(({ path }) => path === folder)),
  );
}
