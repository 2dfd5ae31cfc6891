import { join } from 'node:path';
import { Exit, Failure } from '../base/failure.ts';
import { makePrivateDir } from '../base/files.ts';
import { digest } from '../base/ids.ts';
import { warn } from '../base/output.ts';
import { realPath } from '../base/paths.ts';
import { lastWords } from '../base/spawn.ts';
import { shown } from '../base/table.ts';
import { withLock } from '../model/lock.ts';
import type { Workspace } from '../model/workspace.ts';
import { git } from '../repo/git.ts';
import { disarm } from '../repo/guard/disarm.ts';

const CHECKOUT_MS = 600_000;

/** The repository that a fanout branches from. */
export interface Source {
  workspace: Workspace;
  gitDir: string;
  base: string;
  /** Where the new worktrees go. Each is named for its box. */
  folder: string;
}

export async function readSource(stateDir: string, workspace: Workspace, ref?: string): Promise<Source> {
  const { worktree, gitDir } = workspace;
  if (gitDir === undefined) {
    const what = `${shown(worktree)} has no .git, and each box of a fanout needs a worktree.`;
    throw new Failure(Exit.input, what, 'Name the top folder of a git repository.');
  }
  const head = await git(['rev-parse', '--verify', '--end-of-options', `${ref ?? 'HEAD'}^{commit}`], worktree);
  if (head.code !== 0 && ref !== undefined) {
    const fix = 'Name a branch, a tag or a commit, and fetch it first if it is a remote one.';
    throw new Failure(Exit.input, `--base ${shown(ref)} is no commit of ${shown(worktree)}.`, fix);
  }
  if (head.code !== 0) {
    throw new Failure(
      Exit.input,
      `${shown(worktree)} has no commit to start from: ${lastWords(head)}.`,
      'Commit first.',
    );
  }
  return { workspace, gitDir, base: head.stdout.trim(), folder: join(realPath(stateDir), 'worktrees') };
}

/** The workspace that a box will have, so that it can be planned before it exists. */
export function futureWorkspace({ workspace, gitDir, folder }: Source, id: string): Workspace {
  return { ...workspace, worktree: join(folder, id), record: join(gitDir, 'worktrees', id), links: [] };
}

/** A box of a fanout, with its branch. */
export interface Branching {
  id: string;
  branch?: string;
}

/** A label may hold what a branch's name may not. */
export function branchFor(id: string, label: string | undefined): string {
  return [...(label?.match(/[\p{L}\p{N}_]+/gu) ?? []), id].join('-');
}

export function addArguments({ workspace, folder, base }: Source, { id, branch = id }: Branching): string[] {
  return ['-C', workspace.worktree, 'worktree', 'add', '--quiet', '-b', branch, join(folder, id), base];
}

/** Only for worktrees that no box has had. */
export async function removeWorktrees({ workspace, folder }: Source, boxes: Branching[]): Promise<void> {
  for (const { id, branch = id } of boxes) {
    await git(['worktree', 'remove', '--force', join(folder, id)], workspace.worktree);
    await git(['update-ref', '-d', `refs/heads/${branch}`], workspace.worktree);
  }
}

/**
 * They are made before any box starts, so that host git never works beside this plan's guests. If one fails, or `goOn`
 * turns false, none stays.
 */
export async function addWorktrees(
  stateDir: string,
  source: Source,
  boxes: Branching[],
  goOn: () => boolean,
): Promise<void> {
  const disarming = await disarm(stateDir, [source.workspace.worktree], warn);
  const status = await git(
    ['--no-optional-locks', 'status', '--porcelain', '--ignore-submodules'],
    source.workspace.worktree,
    { disarming },
  );
  if (status.stdout !== '')
    warn(`the boxes start from commit ${source.base.slice(0, 12)}, without uncommitted changes.`);
  makePrivateDir(source.folder);
  // One "git worktree add" fails on the half-written record of another.
  await withLock(stateDir, `worktrees-${digest(source.gitDir)}`, async () => {
    for (const [index, box] of boxes.entries()) {
      const result = await git(addArguments(source, box), '/', { timeoutMs: CHECKOUT_MS, disarming });
      if (result.code === 0 && goOn()) continue;
      await removeWorktrees(source, boxes.slice(0, index + 1));
      if (!goOn()) return;
      const what = `"git worktree add" failed: ${lastWords(result)}.`;
      throw new Failure(Exit.input, what, 'No box was started. Put that right, and try again.');
    }
  });
}
