import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorText } from '../base/failure.ts';
import { listDir } from '../base/files.ts';
import type { Say } from '../base/output.ts';
import { tryLstat } from '../base/paths.ts';
import { withLock, withLockIfPossible } from '../model/lock.ts';
import { carryingDir, type GitWorkspace, privateGitOf, privateGitsDir } from '../model/private-git.ts';
import type { WritableFolders } from '../model/workspace.ts';
import { debug, passOver } from '../protocol/debug.ts';
import { baselineId, readBaseline, sandboxOf } from './guard/baseline.ts';
import { toBytes } from './guard/bytes.ts';
import { disarm } from './guard/disarm.ts';
import { holdGuard, releaseGuard } from './guard/guard.ts';
import { hasChanged, noteSeen } from './private/changes.ts';
import { PrivateGit, readState } from './private/private-git.ts';

/*
 * A writer is a task, or one command of a box. While a worktree has one, its private git directory is carried to the
 * host's, and the guard watches the repositories that are nested in it.
 */

const POLL_MS = 100;

export interface Writer {
  stateDir: string;
  /** One writer's name, or a sandbox's for all of its writers. */
  holder: string;
  folders: WritableFolders;
}

function gitOf({ folders: { worktree, gitDir, record } }: Writer): GitWorkspace | undefined {
  return gitDir === undefined ? undefined : { worktree, gitDir, record };
}

/** Where a guest's root can reach the host's git directory, no pass runs git there past a plant. */
async function open({ stateDir, folders }: Writer, workspace: GitWorkspace): Promise<PrivateGit> {
  if (folders.seesRecords) await disarm(stateDir, [workspace.worktree], debug);
  return new PrivateGit(stateDir, workspace);
}

function hasOthers({ stateDir, holder, folders }: Writer): boolean {
  const holders = Object.entries(readBaseline(stateDir, baselineId(folders))?.holders ?? {});
  return holders.some(
    ([name, { worktree }]) => name !== holder && sandboxOf(name) !== holder && worktree === toBytes(folders.worktree),
  );
}

/** Before anything of the writer's runs. */
export async function beginWriting(writer: Writer, say: Say): Promise<void> {
  const { stateDir, holder, folders } = writer;
  const workspace = gitOf(writer);
  await holdGuard(stateDir, holder, folders);
  if (!workspace) return;
  const { lock, mark } = privateGitOf(stateDir, workspace);
  await withLock(stateDir, lock, async () => {
    const git = new PrivateGit(stateDir, workspace);
    if (tryLstat(mark) && (await git.join(workspace, say))) return;
    rmSync(mark, { force: true });
    await git.fill(workspace);
    mkdirSync(dirname(mark), { recursive: true });
    writeFileSync(mark, '');
  });
}

/** One pass beside a live guest. `end` also carries what waits for the end of a turn, and tells what stayed behind. */
export async function carryNow(writer: Writer, stage: 'live' | 'end', say: Say = debug): Promise<void> {
  const workspace = gitOf(writer);
  if (!workspace) return;
  const { folder, lock, mark } = privateGitOf(writer.stateDir, workspace);
  await withLock(writer.stateDir, lock, async () => {
    if (!tryLstat(mark)) return;
    const git = await open(writer, workspace);
    await git.carry(stage).finally(noteSeen(folder, git.repos()));
    if (stage === 'end') git.tellUnheard(say);
  });
}

/** Runs a pass whenever either side has changed, until `ended` settles. */
export async function keepCarrying(writer: Writer, ended: Promise<unknown>): Promise<void> {
  const workspace = gitOf(writer);
  if (!workspace) return;
  const { folder } = privateGitOf(writer.stateDir, workspace);
  const over = ended.then(
    () => true,
    () => true,
  );
  for (let pauseMs = POLL_MS; !(await Promise.race([over, sleep(pauseMs, false, { ref: false })])); ) {
    const start = Date.now();
    const isDue = hasChanged(folder);
    const hasFailed =
      isDue &&
      (await carryNow(writer, 'live').then(
        () => false,
        (error) => !passOver('a pass')(error),
      ));
    // A guest that never rests gets at most half of one processor.
    pauseMs = hasFailed ? 10 * POLL_MS : Math.max(POLL_MS, Date.now() - start);
  }
}

function notCarried({ worktree }: GitWorkspace, error: unknown): string {
  return `git: some of the task's work in ${worktree} has not reached the repository yet: ${errorText(error)}. It is kept. Put that right, and run "agor-sandbox gc".`;
}

/** For a writer whose processes are gone, or with `mayReturn` may be. What the guard cannot repair is thrown. */
export async function endWriting(writer: Writer, say: Say, mayReturn = false): Promise<void> {
  const { stateDir, holder, folders } = writer;
  const release = () => releaseGuard(stateDir, { id: baselineId(folders), holder, mayReturn }, say);
  const workspace = gitOf(writer);
  const place = workspace && privateGitOf(stateDir, workspace);
  if (!workspace || !place || !tryLstat(place.mark)) return release();
  await withLockIfPossible(stateDir, place.lock, async (isAlone) => {
    if (!isAlone || !tryLstat(place.mark)) return release();
    const isLast = !hasOthers(writer);
    // The guard would take the pointer of a worktree that the host does not know for a plant.
    if (isLast)
      await open(writer, workspace)
        .then((git) => git.adopt())
        .catch(passOver('adopting worktrees'));
    await release();
    try {
      const git = await open(writer, workspace);
      await (isLast ? git.finish() : git.carry('end')).finally(() => git.tellUnheard(say));
      if (!isLast || mayReturn) return;
      git.lighten(folders.seesSubmodules !== false);
      rmSync(place.mark);
    } catch (error) {
      if (!mayReturn) say(notCarried(workspace, error));
    }
  });
}

/** The last pass for each private git directory whose writers have all gone without one. */
export async function finishCarrying(stateDir: string, say: Say): Promise<void> {
  for (const id of listDir(carryingDir(stateDir))) {
    const workspace = readState(join(privateGitsDir(stateDir), id))?.workspace;
    const writer = workspace && {
      stateDir,
      holder: '',
      folders: { ...workspace, seesRecords: false, seesSubmodules: false },
    };
    if (!writer) rmSync(join(carryingDir(stateDir), id), { force: true });
    else if (!hasOthers(writer)) await endWriting(writer, say);
  }
}

/** What the last turn in a worktree was told of its git work. */
export function lastTold(stateDir: string, workspace: GitWorkspace): string[] {
  return readState(privateGitOf(stateDir, workspace).folder)?.told ?? [];
}
