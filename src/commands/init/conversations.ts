import { createHash } from 'node:crypto';
import { closeSync, copyFileSync, openSync, readdirSync, readFileSync, readSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { listStates, STATE_PARTS } from '../../agents/folder.ts';
import { readLedger } from '../../agor/ledger.ts';
import { importFolder } from '../../agor/state-import.ts';
import { bookTranscripts } from '../../agor/transcripts.ts';
import { listDir, makePrivateDir, writeAtomic } from '../../base/files.ts';
import { readGuestFile } from '../../base/guest-files.ts';
import { parseJson } from '../../base/json.ts';
import { isDirectory, realPath, tryLstat } from '../../base/paths.ts';
import type { Settings } from '../../settings/settings.ts';

/** One file of a conversation that a tool held on the host. Logins and settings are never among them. */
export interface ConversationFile {
  tool: string;
  worktree: string;
  from: string;
  /** Its path inside an agent folder. */
  to: string;
}

/** Agor keeps branches at worktrees/ORG/NAME/BRANCH, and a branch's name may have slashes. */
function branchesUnder(folder: string, depthLeft = 6): string[] {
  if (tryLstat(join(folder, '.git'))) return [folder];
  const children = depthLeft > 0 ? listDir(folder).map((name) => join(folder, name)) : [];
  return children.filter(isDirectory).flatMap((child) => branchesUnder(child, depthLeft - 1));
}

function filesUnder(folder: string): string[] {
  if (!isDirectory(folder)) return [];
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    return entry.isDirectory() ? filesUnder(path) : entry.isFile() ? path : [];
  });
}

/** A Codex conversation names its directory near the start of its first line. */
function codexDirectory(file: string): unknown {
  const head = Buffer.alloc(16 * 1024);
  const fd = openSync(file, 'r');
  const length = readSync(fd, head);
  closeSync(fd);
  return parseJson(/"cwd": ?("(?:[^"\\]|\\.)*")/.exec(head.toString('utf8', 0, length))?.[1] ?? '');
}

function toolFolders(home: string) {
  const { CLAUDE_CONFIG_DIR, CODEX_HOME } = process.env;
  return {
    claude: CLAUDE_CONFIG_DIR || join(home, '.claude'),
    codex: CODEX_HOME || join(home, '.codex'),
    gemini: join(home, '.gemini'),
  };
}

function claudeProject(worktree: string): string {
  return worktree.replace(/[^a-zA-Z0-9]/g, '-');
}

export function findConversations({ home, dataHome }: Settings): ConversationFile[] {
  const { claude, codex, gemini } = toolFolders(home);
  const rollouts = filesUnder(join(codex, 'sessions')).map((file) => ({ file, directory: codexDirectory(file) }));
  return branchesUnder(join(dataHome, 'worktrees')).flatMap((spelled) => {
    const worktree = realPath(spelled);
    const of = (tool: string, base: string, part: string, files: string[]) =>
      files.map((from) => ({ tool, worktree, from, to: join(part, relative(base, from)) }));
    return [...new Set([spelled, worktree])].flatMap((path) => {
      const project = join(claude, 'projects', claudeProject(path));
      const chats = join(gemini, 'tmp', createHash('sha256').update(path).digest('hex'), 'chats');
      const threads = rollouts.filter(({ directory }) => directory === path).map(({ file }) => file);
      return [
        ...of('Claude Code', claude, STATE_PARTS.claude, filesUnder(project)),
        ...of('Codex', codex, STATE_PARTS.codex, threads),
        ...of('Gemini', gemini, STATE_PARTS.gemini, filesUnder(chats)),
      ];
    });
  });
}

/** OpenCode keeps all projects' conversations in one database, together with its logins. */
export function hasOpenCodeHistory({ home }: Settings): boolean {
  const folder = join(process.env.XDG_DATA_HOME || join(home, '.local', 'share'), 'opencode');
  return listDir(folder).some((name) => name === 'opencode.db' || name === 'storage');
}

/** Copies the files. The originals stay where they are. */
export function importConversations(stateDir: string, files: ConversationFile[]): void {
  for (const { worktree, from, to } of files) {
    const target = join(importFolder(stateDir, worktree), to);
    makePrivateDir(dirname(target));
    copyFileSync(from, target);
  }
  for (const worktree of new Set(files.map((file) => file.worktree))) {
    writeAtomic(`${importFolder(stateDir, worktree)}.stamp`, new Date().toISOString());
  }
}

/** The host's own file is replaced only by one that goes on from it. */
function giveBack(from: string, to: string): boolean {
  const text = readGuestFile(from);
  const old = tryLstat(to) ? readFileSync(to) : Buffer.alloc(0);
  if (!text || text.length <= old.length || !text.subarray(0, old.length).equals(old)) return false;
  makePrivateDir(dirname(to));
  writeAtomic(to, text);
  return true;
}

/** Copies each conversation's latest transcripts to where its tool looks on the host. Returns how many. */
export function returnConversations({ home, stateDir }: Settings): number {
  const states = listStates(stateDir);
  const returned = [...new Set(states.map(({ worktree }) => worktree))].flatMap((worktree) => {
    const ledger = readLedger(stateDir, worktree);
    const parent = join(realPath(stateDir), 'agents');
    for (const name of Object.keys(ledger.folders)) bookTranscripts(ledger, join(parent, name));
    return Object.entries(ledger.transcripts).filter(([path, { folder }]) => {
      const [part = '', ...rest] = path.split('/');
      // A task chose these names, and may not write into another project's history.
      if (part === STATE_PARTS.claude && rest[1] !== claudeProject(worktree)) return false;
      return giveBack(
        join(parent, folder, path),
        join(toolFolders(home)[part as 'claude' | 'codex' | 'gemini'], ...rest),
      );
    });
  });
  return returned.length;
}
