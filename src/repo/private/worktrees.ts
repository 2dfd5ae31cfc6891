import { basename, dirname, join, resolve } from 'node:path';
import { listDir } from '../../base/files.ts';
import { contains, realPath } from '../../base/paths.ts';
import { identityOf } from '../guard/writable.ts';
import { readPointer } from '../workspace.ts';
import { readHostHead } from './host-refs.ts';
import { branchOf } from './ref-files.ts';
import type { Checkout, Repo } from './repo.ts';
import { emptyCheckoutState } from './state.ts';
import { ensureFile, entriesOf, readString, removeFolder } from './untrusted.ts';

/*
 * A repository's worktrees. Those in the sandbox are checkouts, whose metadata is carried. The guest gets a stub of each
 * other one, so that its git refuses a branch that is checked out there.
 */

/** The key of the main worktree, whose metadata is the git directory itself. */
const MAIN = '.';

interface Other {
  key: string;
  /** While it is being rebased or bisected, this names that branch. */
  head: string;
  pointer?: string;
}

export interface Worktrees {
  checkouts: Checkout[];
  others: Other[];
  /** The branches that the others have checked out, in lower case. */
  busy: Set<string>;
}

/** The worktree whose `.git` file this is, if that lies in a folder below `top`. */
export function worktreeInside(top: string, pointer: string | undefined): string | undefined {
  // Resolving links costs more than the rest, and most worktrees are nowhere near.
  if (!pointer?.endsWith('/.git') || !pointer.includes(`/${basename(top)}/`)) return undefined;
  const folder = realPath(dirname(pointer));
  return folder !== top && contains(top, folder) ? folder : undefined;
}

async function headOfOther(folder: string): Promise<string> {
  const head = (await readHostHead(folder)) ?? '';
  if (head.startsWith('ref: ')) return head;
  const rebased = ['rebase-merge', 'rebase-apply'].map(
    (each) => `ref: ${readPointer(join(folder, each, 'head-name'))}`,
  );
  const bisected = readPointer(join(folder, 'BISECT_START'));
  return (
    rebased.find(branchOf) ?? (bisected && !/^[\da-f]{40,}$/.test(bisected) ? `ref: refs/heads/${bisected}` : head)
  );
}

function checkoutAt(repo: Repo, key: string, worktree: string | undefined): Checkout[] {
  const [host, guest] = [join(repo.host, key), join(repo.guest, key)];
  const identity = identityOf(host) ?? '';
  const known = repo.state.checkouts[key];
  const isNew = known?.identity !== identity;
  // The host has removed the task's worktree, and made another of that name.
  if (isNew && known && repo.stage !== 'fill' && host === repo.record) return [];
  const state = known && !isNew ? known : emptyCheckoutState(identity);
  repo.state.checkouts[key] = state;
  return [{ key, host, guest, worktree, state, isFill: isNew || repo.stage === 'fill' }];
}

export async function listWorktrees(repo: Repo): Promise<Worktrees> {
  const checkouts = repo.record ? [] : checkoutAt(repo, MAIN, repo.worktree);
  const others: Other[] = repo.record ? [{ key: MAIN, head: await headOfOther(repo.host) }] : [];
  for (const name of listDir(join(repo.host, 'worktrees'))) {
    const [key, record] = [`worktrees/${name}`, join(repo.host, 'worktrees', name)];
    const named = readPointer(join(record, 'gitdir'));
    if (named === undefined) continue;
    const pointer = resolve(record, named);
    const worktree = record === repo.record ? dirname(pointer) : worktreeInside(repo.top, pointer);
    if (worktree) checkouts.push(...checkoutAt(repo, key, worktree));
    else others.push({ key, pointer, head: await headOfOther(record) });
  }
  const isBare = /^\s*bare\s*=\s*"?true/im.test(
    repo.hostConfig + (readPointer(join(repo.host, 'config.worktree')) ?? ''),
  );
  const taken = others.filter(({ key }) => key !== MAIN || !isBare).flatMap(({ head }) => branchOf(head) ?? []);
  const busy = new Set(taken.map((branch) => branch.toLowerCase()));
  // A branch that the user has checked out twice is this worktree's too.
  for (const { host } of checkouts) busy.delete(branchOf(await readHostHead(host))?.toLowerCase() ?? '');
  return { checkouts, others, busy };
}

/** The keys of the worktrees that the guest has added. */
export function addedWorktrees({ guest, state }: Repo): string[] {
  const keys = entriesOf(join(guest, 'worktrees')).map(({ name }) => `worktrees/${name}`);
  return keys.filter((key) => !state.stubs[key] && !state.checkouts[key]);
}

export function headsOfAdded(repo: Repo): string[] {
  return addedWorktrees(repo).flatMap((key) => readString(join(repo.guest, key, 'HEAD'))?.trim() ?? []);
}

function writePointers({ guest }: Repo, key: string, pointer: string): void {
  ensureFile(join(guest, key, 'commondir'), '../..\n');
  ensureFile(join(guest, key, 'gitdir'), `${pointer}\n`);
}

/** Gives the guest's git directory the host's list of worktrees. */
export function layOutWorktrees(repo: Repo, { checkouts, others }: Worktrees): void {
  const { state, guest } = repo;
  const onHost = new Set([...checkouts, ...others].map(({ key }) => key));
  const added = addedWorktrees(repo);
  const gone = [...Object.keys(state.stubs), ...Object.keys(state.checkouts)].filter((key) => !onHost.has(key));
  for (const key of [...gone, ...(repo.stage === 'fill' ? added : [])].filter(
    (each) => join(repo.host, each) !== repo.record,
  )) {
    delete state.stubs[key];
    delete state.checkouts[key];
    removeFolder(join(guest, key));
  }
  const present = new Set(entriesOf(join(guest, 'worktrees')).map(({ name }) => `worktrees/${name}`));
  for (const { key, head, pointer } of others) {
    const stub = `${head} ${pointer}`;
    const isRight = state.stubs[key] === stub && (key === MAIN ? repo.stage !== 'fill' : present.has(key));
    if (isRight || (added.includes(key) && present.has(key))) continue;
    if (pointer) writePointers(repo, key, pointer);
    ensureFile(join(guest, key, 'HEAD'), `${head}\n`);
    state.stubs[key] = stub;
    delete state.checkouts[key];
  }
  for (const { key, worktree } of checkouts.filter((each) => each.isFill && each.key !== MAIN)) {
    writePointers(repo, key, `${worktree}/.git`);
    delete state.stubs[key];
  }
}
