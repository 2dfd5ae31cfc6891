import { dirname, join, relative } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod/mini';
import { writeAtomic } from '../base/files.ts';
import { contains, realPath } from '../base/paths.ts';
import { readRecord } from '../base/record.ts';
import { parseHostPort } from '../net/hosts.ts';
import { withLock } from './lock.ts';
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

/** A stored rule may spell its address in another way. */
function isSame(one: StoredRule, other: StoredRule): boolean {
  return one.repo === other.repo && isDeepStrictEqual(parseHostPort(one.host), parseHostPort(other.host));
}

/** Adds rules, or takes them out. Returns whether one of them was there before. */
export function changeRules(stateDir: string, named: StoredRule[], adds: boolean): Promise<boolean> {
  return withLock(stateDir, 'allow', () => {
    const before = readRules(stateDir);
    const others = before.filter((rule) => !named.some((other) => isSame(rule, other)));
    writeAtomic(rulesFile(stateDir), JSON.stringify({ version: 1, rules: adds ? [...others, ...named] : others }));
    return others.length < before.length;
  });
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
