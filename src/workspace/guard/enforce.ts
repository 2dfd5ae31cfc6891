import { dirname } from 'node:path';
import { errorText } from '../../base/failure.ts';
import { contains, peek } from '../../base/paths.ts';
import { git } from '../git.ts';
import { follow, raw, resolveBytes, toText } from './bytes.ts';
import type { Quarantine } from './repair.ts';
import { type Content, fileBytes, readContent, type Scope, type Snapshot, scan } from './scan.ts';
import { type Change, judge, type Territory } from './verdict.ts';

export interface Findings {
  /** One sentence for each thing undone. */
  undone: string[];
  /** One sentence for each thing that is still as the task left it. */
  failed: string[];
}

export function scopesOf({ worktree, gitDir, record, seesRecords }: Territory): Scope[] {
  const records = `${gitDir}/worktrees`;
  return [
    { root: worktree, skip: gitDir },
    ...(gitDir === undefined ? [] : [{ root: gitDir, gitDir, skip: records }]),
    ...(record === undefined ? [] : [{ root: record, gitDir: record }]),
    ...(gitDir !== undefined && seesRecords ? [{ root: records, gitDir }] : []),
  ];
}

function isSame(a: Content | undefined, b: Content | undefined, isHook: boolean): boolean {
  if (a?.type === 'file' && b?.type === 'file') return a.bytes === b.bytes && (!isHook || !((a.mode ^ b.mode) & 0o100));
  return JSON.stringify(a) === JSON.stringify(b);
}

/** Parents come before their children, so a link is gone before anything is restored below it. */
function changesIn(scope: Scope, baseline: Snapshot): Change[] {
  const now = scan(scope);
  return Object.entries({ ...now, ...baseline })
    .map(([path, about]) => {
      const isReachable = () => resolveBytes(dirname(path)) === dirname(path);
      const after = now[path]?.content ?? (isReachable() ? readContent(path) : undefined);
      return { path, about, before: baseline[path]?.content, after };
    })
    .filter(({ about, before, after }) => !isSame(before, after, about.role === 'hook'))
    .filter(({ path, about }) => path in now || !(about.role === 'oddity' || about.role === 'rebase'))
    .sort((a, b) => (a.path < b.path ? -1 : 1));
}

function shown(path: string): string {
  return JSON.stringify(toText(path));
}

/** The commits are in a folder that the task moved and left a pointer to, so the folder goes back. */
function reclaimMoved(territory: Territory, baselines: Record<string, Snapshot>, quarantine: Quarantine): string[] {
  const { worktree, gitDir } = territory;
  if (gitDir === undefined) return [];
  return [gitDir, `${gitDir}/objects`, `${gitDir}/refs`].flatMap((path) => {
    const content = resolveBytes(dirname(path)) === dirname(path) ? readContent(path) : undefined;
    const text = content?.type === 'link' ? content.target : fileBytes(content)?.replace(/^gitdir: /, '');
    if (!content || text === undefined || baselines[gitDir]?.[path]) return [];
    const moved = follow(dirname(path), text);
    if (moved === undefined || contains(moved, path) || !peek(raw(moved))?.isDirectory()) return [];
    if (!contains(worktree, moved) && !contains(gitDir, moved)) return [];
    quarantine.moveBack(moved, path, content);
    return `moved ${shown(moved)} back to ${shown(path)}`;
  });
}

/** Brings one task's territory back to its baseline, apart from the changes that are harmless. */
export async function enforce(
  territory: Territory,
  baselines: Record<string, Snapshot>,
  quarantine: Quarantine,
  scratch: string,
): Promise<Findings> {
  const findings: Findings = { undone: [], failed: [] };
  const attempt = async (path: string, mend: () => Promise<string[]>) => {
    try {
      findings.undone.push(...(await mend()));
    } catch (error) {
      findings.failed.push(`could not restore ${shown(path)}: ${errorText(error)}`);
    }
  };
  await attempt(territory.worktree, async () => reclaimMoved(territory, baselines, quarantine));
  const rebuilt: string[] = [];
  for (const scope of scopesOf(territory)) {
    const baseline = baselines[scope.root] ?? {};
    for (const change of changesIn(scope, baseline)) {
      const { path, about, before, after } = change;
      await attempt(path, async () => {
        const repair = await judge(change, territory, baseline, scratch);
        if (!repair) return [];
        quarantine.replace(path, after, repair.content);
        if (about.role === 'commondir' && before && !after) rebuilt.push(dirname(path));
        if (repair.detail) return [`reverted ${JSON.stringify(repair.detail)} in ${shown(path)}`];
        return [`${repair.content ? 'restored' : 'removed'} ${shown(path)} (${about.role})`];
      });
    }
  }
  // Without an index, a worktree whose record was pruned would show every file as deleted.
  for (const record of rebuilt.filter((path) => !peek(raw(`${path}/index`)))) {
    await git(['--git-dir', toText(record), 'read-tree', 'HEAD']);
  }
  return findings;
}
