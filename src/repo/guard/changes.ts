import { dirname } from 'node:path';
import { resolveBytes } from './bytes.ts';
import { type Content, readContent, type Scope, type Snapshot, type Watched } from './scan.ts';
import { covers } from './writable.ts';

export interface Change {
  path: string;
  /** From the scan if the path is there, else from the baseline. */
  about: Omit<Watched, 'content'>;
  before?: Content;
  after?: Content;
}

/** What differs between the baseline and a scan of `scope`. Parents come first, so a link goes before what is below. */
export function changesIn(scope: Scope, now: Snapshot, baseline: Snapshot): Change[] {
  const known = Object.entries(baseline).filter(([path]) => covers(scope, path));
  const isSame = ({ path, about, before, after }: Change) => {
    if (before?.type !== 'file' || after?.type !== 'file') return JSON.stringify(before) === JSON.stringify(after);
    const isRedirected = about.target !== (baseline[path]?.target ?? about.target);
    return (
      before.bytes === after.bytes && !isRedirected && (about.role !== 'hook' || !((before.mode ^ after.mode) & 0o100))
    );
  };
  return Object.entries({ ...Object.fromEntries(known), ...now })
    .filter(([path, { role }]) => path in now || !['oddity', 'rebase', 'deep'].includes(role))
    .map(([path, about]) => {
      const isReachable = () => resolveBytes(dirname(path)) === dirname(path);
      const after = now[path]?.content ?? (isReachable() ? readContent(path, about.role) : undefined);
      return { path, about, before: baseline[path]?.content, after };
    })
    .filter((change) => !isSame(change))
    .sort((a, b) => (a.path < b.path ? -1 : 1));
}
