import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as z from 'zod/mini';
import { errorText } from '../base/failure.ts';
import { listDir, makePrivateDir } from '../base/files.ts';
import type { Say } from '../base/output.ts';
import { tryLstat } from '../base/paths.ts';
import { tryReadJson } from '../base/record.ts';
import { withLock, withLockIfPossible } from '../model/lock.ts';
import { carryingDir, type GitWorkspace, type PrivateGitPlace, privateGitOf } from '../model/private-git.ts';
import type { WritableFolders } from '../model/workspace.ts';
import { debug, passOver } from '../protocol/debug.ts';
import { baselineId, readBaseline, sandboxOf } from './guard/baseline.ts';
import { toBytes } from './guard/bytes.ts';
import { disarm } from './guard/disarm.ts';
import { holdGuard, releaseGuard } from './guard/guard.ts';
import { hasChanged, noteSeen } from './private/changes.ts';
import { PrivateGit, readState } from './private/private-git.ts';
import { stateSchema } from './private/state.ts';

/*
 * A writer is a task, or one command of a box. While a worktree has one, its private git directory is carried to the
 * host's, and the guard watches the repositories that are nested in it.
 */

const POLL_MS = 100;
const AFTER_FAULT_MS = 1000;
const APP_SWEEP_MS = 60_000;

const markSchema = z.object({ workspace: stateSchema.shape.workspace, failedAt: z.optional(z.number()) });

/** It lies outside `carrying/` until it is whole. */
function writeMark({ folder, mark }: PrivateGitPlace, content: z.infer<typeof markSchema>): void {
  const staged = join(folder, 'mark');
  makePrivateDir(dirname(mark));
  writeFileSync(staged, JSON.stringify(content));
  renameSync(staged, mark);
}

export interface Writer {
  stateDir: string;
  /** One writer's name, or a sandbox's for all of its writers. */
  holder: string;
  folders: WritableFolders;
}

function gitOf({ folders: { worktree, gitDir, record, isApp } }: Writer): GitWorkspace | undefined {
  return gitDir === undefined || isApp ? undefined : { worktree, gitDir, record };
}

/** Where a guest's root can reach the host's git directory, no pass runs git there past a plant. */
async function open({ stateDir, folders }: Writer, workspace: GitWorkspace): Promise<PrivateGit> {
  if (folders.seesRecords) await disarm(stateDir, [workspace.worktree], debug);
  return new PrivateGit(stateDir, workspace);
}

function hasOthers({ stateDir, holder, folders }: Writer): boolean {
  const holders = Object.entries(readBaseline(stateDir, baselineId(folders))?.holders ?? {});
  return holders.some(
    ([name, { worktree, isApp }]) =>
      !isApp && name !== holder && sandboxOf(name) !== holder && worktree === toBytes(folders.worktree),
  );
}

/** Before anything of the writer's runs. */
export async function beginWriting(writer: Writer, say: Say): Promise<void> {
  const { stateDir, holder, folders } = writer;
  const workspace = gitOf(writer);
  await holdGuard(stateDir, holder, folders);
  if (!workspace) return;
  const place = privateGitOf(stateDir, workspace);
  await withLock(stateDir, place.lock, async () => {
    const git = new PrivateGit(stateDir, workspace);
    if (tryLstat(place.mark) && (await git.join(workspace, say))) return;
    rmSync(place.mark, { force: true });
    await git.fill(workspace);
    writeMark(place, { workspace });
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
    const noteDone = noteSeen(folder, git.repos());
    await git.carry(stage);
    noteDone();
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
    try {
      if (hasChanged(folder)) await carryNow(writer, 'live');
      // A guest that never rests gets at most half of one processor.
      pauseMs = Math.max(POLL_MS, Date.now() - start);
    } catch (error) {
      passOver('a pass')(error);
      pauseMs = AFTER_FAULT_MS;
    }
  }
}

/** An app may never end, so what it plants is undone while it runs. */
export function keepGuarding(writer: Writer, ended: Promise<unknown>, say: Say): void {
  const sweep = () => endWriting(writer, say, true).catch((error) => say(errorText(error)));
  const timer = setInterval(sweep, APP_SWEEP_MS).unref();
  void ended.then(() => clearInterval(timer));
}

function leaveForLater(place: PrivateGitPlace, workspace: GitWorkspace, error: unknown, say: Say): void {
  const what = `some of the task's work in ${workspace.worktree} has not reached the repository yet: ${errorText(error)}.`;
  say(`git: ${what} It is kept. Put that right, and run "agor-sandbox gc".`);
  try {
    writeMark(place, { workspace, failedAt: Date.now() });
  } catch {
    // On a full disk the next command tries at once.
  }
}

/** The guard asks the host's index what is tracked, and takes the pointer of an unknown worktree for a plant. */
async function beforeGuard(writer: Writer, workspace: GitWorkspace, isLast: boolean): Promise<void> {
  const git = await open(writer, workspace);
  if (isLast) await git.adopt();
  if (hasChanged(privateGitOf(writer.stateDir, workspace).folder)) await git.carry('live');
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
    await beforeGuard(writer, workspace, isLast).catch(passOver('a pass'));
    await release();
    try {
      const git = await open(writer, workspace);
      await (isLast ? git.finish() : git.carry('end')).finally(() => git.tellUnheard(say));
      if (!isLast || mayReturn) return;
      git.lighten(folders.seesSubmodules !== false);
      rmSync(place.mark);
    } catch (error) {
      if (!mayReturn) leaveForLater(place, workspace, error, say);
    }
  });
}

/** The last pass for each private git directory whose writers have all gone without one. */
export async function finishCarrying(stateDir: string, say: Say, retryAfterMs = 0): Promise<void> {
  for (const mark of listDir(carryingDir(stateDir)).map((id) => join(carryingDir(stateDir), id))) {
    const { workspace, failedAt = 0 } = tryReadJson(mark, markSchema) ?? {};
    const folders = workspace && { ...workspace, seesRecords: false, seesSubmodules: false };
    const writer = folders && { stateDir, holder: '', folders };
    if (writer && Date.now() - failedAt >= retryAfterMs && !hasOthers(writer)) await endWriting(writer, say);
  }
}

/** What the last turn in a worktree was told of its git work. */
export function lastTold(stateDir: string, { worktree, gitDir }: WritableFolders): string[] {
  return (gitDir !== undefined && readState(privateGitOf(stateDir, { worktree, gitDir }).folder)?.told) || [];
}
