import { rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { listDir, makePrivateDir, removeTree, writeAtomic } from '../base/files.ts';
import { digest } from '../base/ids.ts';
import { contains, realPath } from '../base/paths.ts';
import { readRecord } from '../base/record.ts';

/** Describes one state folder. It lies beside the folder, where no guest can write. */
export interface StateRecord {
  version: 1;
  user: string;
  worktree: string;
  /** Agor deleted the branch for good. An archived branch has no folder either, but can come back. */
  deleted?: boolean;
  /** The stamp of the last import that was copied in. */
  imported?: string;
}

export interface AgentState extends StateRecord {
  folder: string;
}

/** Where the tools keep conversations and caches, inside a state folder. */
export const STATE_PARTS = { data: 'data', cache: 'cache', claude: 'claude', codex: 'codex', gemini: 'gemini' };

export function stateFolder(stateDir: string, user: string, worktree: string): string {
  return join(realPath(stateDir), 'agents', digest(user, worktree));
}

export function stateVariables(folder: string): Record<string, string> {
  return {
    XDG_DATA_HOME: join(folder, STATE_PARTS.data),
    XDG_CACHE_HOME: join(folder, STATE_PARTS.cache),
    // From 22.1 on, Node keeps compiled code here, which shortens the executor's start.
    NODE_COMPILE_CACHE: join(folder, STATE_PARTS.cache, 'node'),
    CLAUDE_CONFIG_DIR: join(folder, STATE_PARTS.claude),
    CODEX_HOME: join(folder, STATE_PARTS.codex),
  };
}

export function readState(folder: string): StateRecord | undefined {
  return readRecord<StateRecord>(
    `${folder}.json`,
    1,
    ({ user, worktree }) => user !== undefined && worktree !== undefined,
  );
}

export function writeState({ folder, ...record }: AgentState): void {
  makePrivateDir(dirname(folder));
  writeAtomic(`${folder}.json`, JSON.stringify(record));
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
  rmSync(`${folder}.json`, { force: true });
}
