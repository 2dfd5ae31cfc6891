import { rmSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { listDir, makePrivateDir, removeTree, writeAtomic } from '../base/files.ts';
import { copyGuestFile, makeRealFolder } from '../base/guest-files.ts';
import { digest } from '../base/ids.ts';
import { contains, realPath, tryLstat } from '../base/paths.ts';
import { optionalText, readRecord } from '../base/record.ts';
import * as z from '../base/zod.ts';

const stateSchema = z.object({
  version: z.literal(1),
  user: z.string(),
  worktree: z.string(),
  /** Agor deleted the branch for good. An archived branch has no folder either, but can come back. */
  deleted: z.optional(z.boolean()),
  /** The stamp of the last import that was copied in. */
  imported: optionalText,
});

/** Describes one state folder. It lies beside the folder, where no guest can write. */
export type StateRecord = z.infer<typeof stateSchema>;

export interface AgentState extends StateRecord {
  folder: string;
}

/** Where the tools keep conversations and caches, inside a state folder. */
export const STATE_PARTS = { data: 'data', cache: 'cache', claude: 'claude', codex: 'codex', gemini: 'gemini' };

/** Gemini keeps its files in `.gemini` below this folder, which leads to its part. */
const GEMINI_HOME = 'gemini-home';

/** What a user's further folders take over from the first: logins, settings and instructions. */
const OWN_SETTINGS = [
  ...['.credentials.json', 'settings.json', 'CLAUDE.md'].map((file) => join(STATE_PARTS.claude, file)),
  ...['auth.json', 'config.toml', 'AGENTS.md'].map((file) => join(STATE_PARTS.codex, file)),
  ...['oauth_creds.json', 'settings.json', 'GEMINI.md'].map((file) => join(STATE_PARTS.gemini, file)),
  ...['auth.json', 'mcp-auth.json'].map((file) => join(STATE_PARTS.data, 'opencode', file)),
];

/** A user has a further folder for each further sandbox of theirs that is live in the branch at once. */
export function stateFolder(stateDir: string, user: string, worktree: string, index = 0): string {
  const name = index === 0 ? digest(user, worktree) : digest(user, worktree, String(index));
  return join(realPath(stateDir), 'agents', name);
}

export function stateVariables(folder: string): Record<string, string> {
  return {
    XDG_DATA_HOME: join(folder, STATE_PARTS.data),
    XDG_CACHE_HOME: join(folder, STATE_PARTS.cache),
    CLAUDE_CONFIG_DIR: join(folder, STATE_PARTS.claude),
    CODEX_HOME: join(folder, STATE_PARTS.codex),
    CODEX_SQLITE_HOME: join(folder, STATE_PARTS.codex),
    GEMINI_CLI_HOME: join(folder, GEMINI_HOME),
  };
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

/** Lays a folder out for a task. No sandbox may be at work in it. */
export function prepareState(stateDir: string, folder: string, user: string, worktree: string): void {
  makePrivateDir(folder);
  for (const part of [...Object.values(STATE_PARTS), GEMINI_HOME]) makeRealFolder(folder, part);
  const gemini = join(folder, GEMINI_HOME, '.gemini');
  if (!tryLstat(gemini)) symlinkSync(join('..', STATE_PARTS.gemini), gemini);
  const first = stateFolder(stateDir, user, worktree);
  for (const path of folder === first ? [] : OWN_SETTINGS) {
    const isNewer = (tryLstat(join(first, path))?.mtimeMs ?? 0) > (tryLstat(join(folder, path))?.mtimeMs ?? 0);
    if (isNewer) copyGuestFile(join(first, path), folder, path);
  }
  const record = readState(folder);
  if (!record || record.deleted) writeState({ version: 1, folder, user, worktree, imported: record?.imported });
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
