import { renameSync } from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { removeTree } from '../../base/files.ts';
import { ancestors, contains, realPath, tryLstat } from '../../base/paths.ts';
import { identityOf } from '../guard/writable.ts';
import { readPointer } from '../workspace.ts';
import { readHostHead } from './host-refs.ts';
import { writePacked } from './ref-files.ts';
import { ALTERNATES, gitOutput, objectFormat, type Repo } from './repo.ts';
import { emptyCheckoutState, emptyRepoState, type State } from './state.ts';
import { modulesIn, submoduleAt, submodulesOf, worktreeNamed } from './submodules.ts';
import { ensureFile, inFolder, makeFolder, readString, removeFolder } from './untrusted.ts';
import { addedWorktrees, worktreeInside } from './worktrees.ts';

/*
 * The worktrees and submodules that a task added, moved or removed. Git makes their metadata on the host, empty, and the
 * next pass fills it like any other.
 */

/** The worktree that the guest's metadata names, if that lies in the sandbox's folder and names the metadata in turn. */
function worktreeOf(repo: Repo, key: string): string | undefined {
  const named = readString(join(repo.guest, key, 'gitdir'))?.trim() ?? '';
  // A VM may have shown the metadata at either path.
  const [worktree] = [repo.host, repo.guest].flatMap(
    (side) => worktreeInside(repo.top, resolve(side, key, named)) ?? [],
  );
  return worktree && readString(join(worktree, '.git'))?.trimEnd().endsWith(`/${key}`) ? worktree : undefined;
}

function linkUp(record: string, worktree: string): void {
  ensureFile(join(record, 'gitdir'), `${join(worktree, '.git')}\n`);
  ensureFile(join(worktree, '.git'), `gitdir: ${record}\n`);
}

async function startEmpty({ host, state }: Repo, key: string): Promise<void> {
  const folder = join(host, key);
  const empty = emptyCheckoutState(identityOf(folder) ?? '');
  empty.head = (await readHostHead(folder)) ?? '';
  empty.log.host = tryLstat(join(folder, 'logs/HEAD'))?.size ?? 0;
  state.checkouts[key] = empty;
}

const NO_WORKTREE = { env: { GIT_WORK_TREE: undefined } };

async function adoptWorktree(repo: Repo, key: string, worktree: string): Promise<void> {
  const scratch = join(repo.staging, 'new', basename(key));
  await gitOutput(
    repo.record ?? repo.host,
    ['worktree', 'add', '--force', '--no-checkout', '--detach', scratch],
    NO_WORKTREE,
  );
  // The host may have taken the name meanwhile.
  const name = basename(readPointer(join(scratch, '.git')) ?? '');
  removeTree(scratch);
  inFolder(join(repo.guest, 'worktrees'), () => renameSync(basename(key), name));
  linkUp(join(repo.host, 'worktrees', name), worktree);
  await startEmpty(repo, `worktrees/${name}`);
}

async function adoptWorktrees(repo: Repo): Promise<void> {
  for (const key of Object.keys(repo.state.checkouts)) {
    const record = join(repo.host, key);
    const named = record === repo.record ? undefined : readPointer(join(record, 'gitdir'));
    const before = named && worktreeInside(repo.top, resolve(record, named));
    if (!before) continue;
    const now = worktreeOf(repo, key);
    if (now && (now !== before || readString(join(now, '.git'))?.includes(repo.guest))) linkUp(record, now);
    if (!tryLstat(join(repo.guest, key)) && !tryLstat(join(before, '.git'))) removeFolder(record);
  }
  for (const key of addedWorktrees(repo)) {
    const worktree = worktreeOf(repo, key);
    if (worktree) await adoptWorktree(repo, key, worktree);
  }
}

/** A git directory must not be made among the files of another. */
function isFree(modules: string, host: string): boolean {
  const between = ancestors(host).filter((folder) => contains(modules, folder));
  return !tryLstat(host) && between.every((folder) => !tryLstat(join(folder, 'HEAD')));
}

async function adoptSubmodule(repo: Repo, modules: string, path: string, all: State): Promise<void> {
  const [host, guest] = [join(repo.host, path), join(repo.guest, path)];
  const config = readString(join(guest, 'config'), 'latin1') ?? '';
  const pointsAt = (worktree: string) => {
    const named = /^gitdir: (.+)/.exec(readString(join(worktree, '.git')) ?? '')?.[1];
    return named && realPath(resolve(worktree, named));
  };
  const worktree = [host, guest]
    .flatMap((gitDir) => worktreeNamed(config, gitDir, repo.top) ?? [])
    .find((folder) => pointsAt(folder) === host || pointsAt(folder) === guest);
  if (isFree(modules, host)) {
    const format = objectFormat(config);
    makeFolder(dirname(host));
    const flags = format === 'sha1' ? [] : [`--object-format=${format}`];
    await gitOutput(host, ['init', '-q', '--bare', '--template=', ...flags], NO_WORKTREE);
    await gitOutput(host, ['config', 'core.bare', 'false']);
    all.repos[relative(all.workspace.gitDir, host)] = emptyRepoState();
    await startEmpty(submoduleAt(repo, path, all), '.');
    ensureFile(join(guest, ALTERNATES), `${join(repo.view, path, 'objects')}\n`);
    if (!tryLstat(join(guest, 'packed-refs'))) writePacked(guest, new Map());
  }
  if (!worktree || !all.repos[relative(all.workspace.gitDir, host)]) return;
  if (submoduleAt(repo, path, all).worktree !== worktree) {
    await gitOutput(host, ['config', '--file', join(host, 'config'), 'core.worktree', relative(host, worktree)]);
  }
  if (pointsAt(worktree) !== host) ensureFile(join(worktree, '.git'), `gitdir: ${relative(worktree, host)}\n`);
}

export async function adopt(repo: Repo, all: State): Promise<void> {
  await adoptWorktrees(repo);
  for (const key of Object.keys(repo.state.checkouts).filter((each) => tryLstat(join(repo.host, each)))) {
    for (const folder of modulesIn(join(repo.guest, key, 'modules'))) {
      await adoptSubmodule(repo, join(repo.host, key, 'modules'), relative(repo.guest, folder), all);
    }
  }
  for (const submodule of submodulesOf(repo, all).filter(({ stage }) => stage !== 'fill')) await adopt(submodule, all);
}
