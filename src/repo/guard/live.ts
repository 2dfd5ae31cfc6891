import { lstatSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Failure } from '../../base/failure.ts';
import { readText } from '../../base/files.ts';
import { digest } from '../../base/ids.ts';
import { parseJson } from '../../base/json.ts';
import { contains, tryLstat } from '../../base/paths.ts';
import { git } from '../git.ts';
import { type Baseline, baselineId, listBaselines, sandboxOf } from './baseline.ts';
import { raw, resolveBytes, toBytes, toText } from './bytes.ts';
import { changesIn } from './changes.ts';
import { pointerTarget, type Scope, scan } from './scan.ts';
import { type Context, judge, type Plant } from './verdict.ts';
import { locate, reachOf, scopesOf } from './writable.ts';

/*
 * Looks at a repository in which writers are at work. It reads only what host git would: the git directory, each
 * worktree's `.git`, and the nested repositories that an index names. So the size of a worktree costs nothing.
 */

type Remember = NonNullable<Context['remember']>;

const DEEPEST_NESTING = 8;
const GITLINK = /(?:^|\0)160000 \w+ \d\t([^\0]*)/g;

function gitDirAt(folder: string): string | undefined {
  return tryLstat(raw(`${folder}/.git`))?.isDirectory() ? `${folder}/.git` : pointerTarget(`${folder}/.git`);
}

/** The baselines of the repositories at or around these paths, or all of them. It throws if one cannot be read. */
export function baselinesFor(stateDir: string, paths: string[] | undefined): Baseline[] {
  const places = paths?.map(toBytes);
  const gitDirs = places?.flatMap((path) => gitDirAt(path)?.replace(/\/worktrees\/[^/]+$/, '') ?? path);
  const ids = gitDirs?.map((gitDir) => baselineId({ worktree: toText(gitDir) }));
  const overlaps = (root: string | undefined) =>
    root !== undefined && places?.some((path) => contains(root, path) || contains(path, root));
  return [...listBaselines(stateDir)].flatMap(([id, baseline]) => {
    const holders = baseline instanceof Failure ? [] : Object.values(baseline.holders);
    if (ids && !ids.includes(id) && !holders.some(({ worktree, gitDir }) => overlaps(worktree) || overlaps(gitDir)))
      return [];
    if (baseline instanceof Failure) throw baseline;
    return baseline;
  });
}

/** Keeps results in the first writer's private folder, so that what has not changed starts no git process. */
function openMemory(stateDir: string, { holders }: Baseline): { remember: Remember; save(): void } {
  const file = join(stateDir, 'run', sandboxOf(Object.keys(holders)[0] ?? ''), 'judged.json');
  const old = (parseJson(readText(file, Number.POSITIVE_INFINITY) ?? '') ?? {}) as Record<string, unknown>;
  const used: Record<string, unknown> = {};
  const remember = async <T>(key: string[], work: () => Promise<T>) => {
    const id = digest(...key);
    used[id] ??= old[id] ?? (await work());
    return used[id] as T;
  };
  const save = () => {
    try {
      if (Object.keys(used).some((id) => !(id in old))) writeFileSync(file, JSON.stringify(used));
    } catch {
      // Then they are judged again.
    }
  };
  return { remember, save };
}

/** The nested repositories that git enters from a worktree. */
async function gitlinksOf(worktree: string, gitDir: string, remember: Remember): Promise<string[]> {
  const index = lstatSync(raw(`${gitDir}/index`), { bigint: true, throwIfNoEntry: false });
  if (!index) return [];
  const paths = await remember([gitDir, `${index.ino} ${index.size} ${index.ctimeNs}`], async () => {
    const list = ['--git-dir', toText(gitDir), 'ls-files', '--stage', '-z'];
    const { code, stdout } = await git(list, '/', { encoding: 'latin1', timeoutMs: 20_000 });
    return code === 0 ? [...stdout.matchAll(GITLINK)].map(([, path]) => path) : undefined;
  });
  // Without the list, as for a name that is not UTF-8, each repository below has to be found by a scan.
  const scanned = () => Object.keys(scan({ root: worktree })).map((path) => path.replace(/\/\.git(\/.*)?$/is, ''));
  const folders = paths?.map((path) => `${worktree}/${path}`) ?? scanned();
  return [...new Set(folders.flatMap((folder) => resolveBytes(folder) ?? []))].filter((folder) => folder !== worktree);
}

/** What live writers have planted so far, where host git would meet it from `paths` or from any of their worktrees. */
export async function findPlants(stateDir: string, baseline: Baseline, paths: string[] = []): Promise<Plant[]> {
  const { remember, save } = openMemory(stateDir, baseline);
  const writers = Object.values(baseline.holders).filter(
    (writable) => locate(writable) === writable.worktree || writable.record,
  );
  const isReached = reachOf(writers);
  const plants = new Map<string, Plant>();
  const seen = new Set<string>();
  const look = async (scope: Scope) => {
    const writable = writers.find((each) => reachOf([each])(scope.root));
    if (!writable || seen.has(scope.root)) return;
    seen.add(scope.root);
    const changes = changesIn(scope, scan({ ...scope, skipsObjects: true }), baseline.files);
    for (const change of changes.filter(({ path, about }) => isReached(path) && about.role !== 'index')) {
      const plant = await judge(change, { writable, baseline: baseline.files, remember });
      if (plant) plants.set(plant.path, plant);
    }
  };
  const enter = async (worktree: string, depth: number) => {
    const { gitDir: own } = writers[0] ?? {};
    if (`${worktree}/.git` !== own || !tryLstat(raw(own))?.isDirectory()) await look({ root: `${worktree}/.git` });
    const gitDir = gitDirAt(worktree);
    if (gitDir === undefined || depth > DEEPEST_NESTING) return;
    if (!contains(own ?? '\0', gitDir)) await look({ root: gitDir, gitDir });
    // Git is not asked to read an index through what cannot be disarmed.
    if ([...plants.values()].some(isRedirection)) return;
    for (const nested of await gitlinksOf(worktree, gitDir, remember)) await enter(nested, depth + 1);
  };
  for (const scope of writers.flatMap((writable) => scopesOf(writable).slice(1))) await look(scope);
  const inPlace = writers.filter((writable) => locate(writable) === writable.worktree);
  const worktrees = [...inPlace.map(({ worktree }) => worktree), ...paths.map(toBytes)];
  const main = writers[0]?.gitDir?.endsWith('/.git') ? [dirname(writers[0].gitDir)] : [];
  for (const worktree of new Set([...worktrees, ...main])) await enter(worktree, 0);
  save();
  return [...plants.values()];
}

/** It changes which files git takes for the repository, so no setting can make up for it. */
export function isRedirection({ about: { role }, settings }: Plant): boolean {
  return role !== 'hook' && role !== 'rebase' && settings === undefined;
}
