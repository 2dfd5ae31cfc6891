import { dirname } from 'node:path';
import { contains, tryLstat } from '../../base/paths.ts';
import type { WritableFolders } from '../../model/workspace.ts';
import { follow, raw } from './bytes.ts';
import { fileBytes, readContent, type Scope } from './scan.ts';

export function identityOf(folder: string): string | undefined {
  const stats = tryLstat(raw(folder));
  return stats && `${stats.ino}:${stats.birthtimeMs}`;
}

function isAt({ identity }: WritableFolders, folder: string): boolean {
  const now = identityOf(folder);
  return now !== undefined && now === (identity ?? now);
}

/** Where the worktree is now: the host can move or remove it under a live task. */
export function locate(writable: WritableFolders): string | undefined {
  const { worktree, record } = writable;
  if (isAt(writable, worktree)) return worktree;
  const pointer = record && follow(record, fileBytes(readContent(`${record}/gitdir`)) ?? '\0');
  return pointer && writable.identity && isAt(writable, dirname(pointer)) ? dirname(pointer) : undefined;
}

export function scopesOf({ worktree, gitDir, record, isPrivate, seesRecords, nested = [] }: WritableFolders): Scope[] {
  if (gitDir === undefined || isPrivate) return [{ root: worktree, skip: gitDir }];
  const records = `${gitDir}/worktrees`;
  const own = [...(record === undefined ? [] : [record]), ...nested].map((root) => ({ root, gitDir: root }));
  return [
    { root: worktree, skip: gitDir },
    { root: gitDir, gitDir, skip: records },
    ...(seesRecords ? [{ root: records, gitDir }] : own),
  ];
}

export function covers({ root, skip }: Scope, path: string): boolean {
  return contains(root, path) && (skip === undefined || path === skip || !contains(skip, path));
}

/** Returns a test of whether any of these writers can change a path. */
export function reachOf(writers: WritableFolders[]): (path: string) => boolean {
  const scopes = writers.flatMap(scopesOf);
  return (path) => scopes.some((scope) => covers(scope, path));
}
