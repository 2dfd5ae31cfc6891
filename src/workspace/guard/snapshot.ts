import { contains } from '../../base/paths.ts';
import { fileBytes, type Scope, type Snapshot, scan, type Watched } from './scan.ts';

function covers({ root, skip }: Scope, path: string): boolean {
  return contains(root, path) && (skip === undefined || path === skip || !contains(skip, path));
}

/** The files that make a folder a worktree's record. None of them can make git run anything. */
function isPlainRecordFile({ role, content }: Watched): boolean {
  return role === 'commondir'
    ? fileBytes(content)?.trimEnd() === '../..'
    : (role === 'head' || role === 'backlink') && content.type === 'file';
}

/**
 * A baseline for `scope`. Where a live task can already write, what is on disk may be its work, and the guard would
 * later put that back as the truth. So there the earlier snapshots count.
 */
export function takeSnapshot(scope: Scope, live: Scope[], snapshots: Record<string, Snapshot>): Snapshot {
  const isTrusted = ([path, about]: [string, Watched]) =>
    isPlainRecordFile(about) || !live.some((other) => covers(other, path));
  const earlier = live
    .flatMap(({ root }) => Object.entries(snapshots[root] ?? {}))
    .filter(([path]) => covers(scope, path));
  return Object.fromEntries([...Object.entries(scan(scope)).filter(isTrusted), ...earlier]);
}
