import { dirname, join, relative } from 'node:path';
import * as z from 'zod/mini';
import { writeAtomic } from '../base/files.ts';
import { contains, realPath } from '../base/paths.ts';
import { readRecord } from '../base/record.ts';
import type { Workspace } from './workspace.ts';

/* The rules of `agor-sandbox allow`. They are kept in the state directory, where every sandbox's gate reads them. */

const ruleSchema = z.object({ host: z.string(), repo: z.optional(z.string()) });
const fileSchema = z.object({ version: z.literal(1), rules: z.array(ruleSchema) });

export type StoredRule = z.infer<typeof ruleSchema>;

export const RULES_FILE = 'allow.json';

function rulesFile(stateDir: string): string {
  return join(stateDir, RULES_FILE);
}

export function readRules(stateDir: string): StoredRule[] {
  return readRecord(rulesFile(stateDir), fileSchema)?.rules ?? [];
}

export function writeRules(stateDir: string, rules: StoredRule[]): void {
  writeAtomic(rulesFile(stateDir), JSON.stringify({ version: 1, rules }));
}

export function storedHosts(stateDir: string, repos: string[]): string[] {
  return readRules(stateDir).flatMap(({ host, repo }) => (repo === undefined || repos.includes(repo) ? host : []));
}

/** Agor keeps a repository at repos/SLUG, and its branches at worktrees/SLUG/NAME. Any repository also has its path. */
export function repoNames({ worktree, gitDir }: Workspace, dataHome: string): string[] {
  const checkout = gitDir?.replace(/\/\.git$/, '') ?? worktree;
  const below = (folder: string, path: string) => {
    const root = realPath(join(dataHome, folder));
    return contains(root, path) ? [relative(root, path)] : [];
  };
  return [...new Set([...below('repos', checkout), ...below('worktrees', dirname(worktree)), checkout])];
}
