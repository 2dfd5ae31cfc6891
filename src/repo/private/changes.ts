import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod/mini';
import { digest } from '../../base/ids.ts';
import { tryLstat } from '../../base/paths.ts';
import { textList, tryReadJson } from '../../base/record.ts';
import type { Repo } from './repo.ts';
import { WORK_FOLDERS } from './unfinished.ts';
import { entriesBelow } from './untrusted.ts';

/* Whether a pass is due. Git replaces its files by renaming, so the times of a few folders tell. */

/** Another change within one tick of the kernel's clock would leave the same time. */
const TICK_MS = 20;
const MOST_OTHERS = 100;

const seenSchema = z.object({ paths: textList, stamp: z.string() });

function watchedIn({ host, guest, state }: Repo): string[] {
  const ofCheckouts = Object.keys(state.checkouts).flatMap((key) =>
    [...WORK_FOLDERS, 'logs/HEAD', 'reftable'].map((name) => join(key, name)),
  );
  const both = [host, guest].flatMap((gitDir) => [
    ...['.', 'refs', 'worktrees', ...ofCheckouts].map((name) => join(gitDir, name)),
    ...entriesBelow(join(gitDir, 'refs')).flatMap(({ path, entry }) => (entry.isDirectory() ? path : [])),
  ]);
  const ofHost = ['reftable', 'hooks', 'info/exclude', ...Object.keys(state.stubs).slice(0, MOST_OTHERS)];
  return [...both, ...ofHost.map((name) => join(host, name))].filter(
    (path) => !path.startsWith(join(host, 'refs/agor-sandbox')),
  );
}

function look(paths: string[]): { stamp: string; isYoung: boolean } {
  const times = paths.map((path) => tryLstat(path)?.ctimeMs ?? 0);
  return { stamp: digest(String(times)), isYoung: times.some((time) => Math.abs(Date.now() - time) < TICK_MS) };
}

/** To call before a pass. Returns what to call after it. */
export function noteSeen(folder: string, repos: Repo[]): () => void {
  const paths = [...new Set(repos.flatMap(watchedIn))];
  const { stamp, isYoung } = look(paths);
  return () => writeFileSync(join(folder, 'seen.json'), JSON.stringify({ paths, stamp: isYoung ? '' : stamp }));
}

export function hasChanged(folder: string): boolean {
  const seen = tryReadJson(join(folder, 'seen.json'), seenSchema);
  return !seen || look(seen.paths).stamp !== seen.stamp;
}
