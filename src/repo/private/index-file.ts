import { type BigIntStats, lstatSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { writeAtomic } from '../../base/files.ts';
import { digest } from '../../base/ids.ts';
import { isDirectory, tryLstat } from '../../base/paths.ts';
import { passOver } from '../../protocol/debug.ts';
import { raw } from '../guard/bytes.ts';
import {
  changeEntries,
  changesBetween,
  fieldsOf,
  type IndexChanges,
  listEntries,
  pathOf,
  withChanges,
  withoutSizes,
} from './index-entries.ts';
import { takeObjects } from './objects.ts';
import { type Admitted, type Checkout, isPartial, objectFormat, type Part, type Repo, type Side } from './repo.ts';
import { entriesOf, isLocked, readFile, removeFile, replaceFile, writeFile } from './untrusted.ts';

/* The guest's index reaches the host as differences, and never as bytes. */

const NONE = 'none';
const GITLINK = '160000';

function stampOf(stats: BigIntStats | undefined): string {
  return stats?.isFile() ? `${stats.ino}:${stats.size}:${stats.mtimeNs}` : NONE;
}

function stampAt(folder: string): string {
  return tryLstat(join(folder, 'index'))
    ? stampOf(lstatSync(join(folder, 'index'), { bigint: true, throwIfNoEntry: false }))
    : NONE;
}

/** Git tells by an index's time which of its entries to doubt, so the copy keeps that. Returns the stamp of the source. */
function copyIndex(from: string, folder: string, name: string): string {
  const index = readFile(join(from, 'index'));
  if (index) writeFile(join(folder, name), { bytes: index.bytes, mtime: new Date(Number(index.stats.mtimeMs)) });
  else removeFile(join(folder, name));
  for (const { name: part } of entriesOf(from).filter((entry) => /^sharedindex\.[\da-f]+$/.test(entry.name))) {
    const shared = !tryLstat(join(folder, part)) && readFile(join(from, part));
    if (shared) writeFile(join(folder, part), shared.bytes);
  }
  return stampOf(index?.stats);
}

/** The names, in the staging repository, of a checkout's copies and of the entries that both sides agreed on. */
function namesOf({ key, state }: Checkout) {
  const name = (kind: string) => `index-${digest(key, state.identity)}-${kind}`;
  return { host: name('host'), guest: name('guest'), filled: name('filled'), agreed: name('agreed') };
}

function fill({ staging }: Repo, checkout: Checkout): void {
  const { host, guest, state } = checkout;
  if (stampAt(host) === state.index.host && stampAt(guest) === state.index.guest) return;
  const { filled, agreed } = namesOf(checkout);
  rmSync(join(staging, agreed), { force: true });
  do state.index.host = copyIndex(host, staging, filled);
  while (copyIndex(host, guest, 'index') !== state.index.host);
  state.index.guest = stampAt(guest);
}

async function agreedEntries(repo: Repo, checkout: Checkout): Promise<string[]> {
  const { agreed, filled } = namesOf(checkout);
  const listed = tryLstat(join(repo.staging, agreed)) && readFileSync(join(repo.staging, agreed), 'latin1');
  if (listed === undefined) return listEntries(repo, join(repo.staging, filled));
  return listed.split('\0').filter(Boolean);
}

/** One side's index as this pass found it. */
interface Found {
  side: Side;
  stamp: string;
  staged: IndexChanges;
  resized: IndexChanges;
}

async function findChanges(repo: Repo, checkout: Checkout, side: Side, agreed: Promise<string[]>): Promise<Found> {
  const known = checkout.state.index[side];
  if (stampAt(checkout[side]) === known) return { side, stamp: known, staged: new Map(), resized: new Map() };
  const copy = namesOf(checkout)[side];
  const stamp = copyIndex(checkout[side], repo.staging, copy);
  if (side === 'guest' && stamp === NONE && (await agreed).length > 0) throw new Error('the index is gone');
  // A sparse index names trees.
  if (side === 'guest') await takeObjects(repo);
  const [before, after] = await Promise.all([agreed, listEntries(repo, join(repo.staging, copy))]);
  return { side, stamp, ...changesBetween(before, after) };
}

/** Returns the side's new stamp, or undefined if git is using that index or has changed it. */
async function write(repo: Repo, checkout: Checkout, { side, stamp }: Found, changes: IndexChanges) {
  if (changes.size === 0) return stamp;
  const [folder, copy] = [checkout[side], join(repo.staging, namesOf(checkout)[side])];
  if (isLocked(join(folder, 'index'))) return undefined;
  if (copyIndex(folder, repo.staging, namesOf(checkout)[side]) !== stamp) return undefined;
  const worktree = checkout.worktree && isDirectory(checkout.worktree) ? checkout.worktree : repo.staging;
  rmSync(`${copy}.lock`, { force: true });
  await changeEntries(repo, copy, worktree, changes, '0'.repeat(objectFormat(repo.hostConfig) === 'sha1' ? 40 : 64));
  const { bytes, stats } = readFile(copy) ?? {};
  if (!bytes || !stats) return stamp;
  const content = { bytes, mtime: new Date(Number(stats.mtimeMs)) };
  return replaceFile(join(folder, 'index'), content, () => stampAt(folder) === stamp) ? stampAt(folder) : undefined;
}

/** Host git enters a repository that its index names, so a new one waits for the guard. */
function mayGoUp(repo: Repo, entries: string[], wasGitlink: boolean, admitted: Admitted): boolean {
  return entries.map(fieldsOf).every(({ tag, mode, id }) => {
    if (mode === GITLINK) return wasGitlink || repo.stage === 'last';
    const needsNoBlob = tag === 'N' || (tag === 'S' && isPartial(repo));
    return /^(100644|100755|120000)$/.test(mode) && (needsNoBlob || admitted.get(id) === 'blob');
  });
}

/** What goes from one side to the other, besides what is staged. */
function resizedOnlyIn(from: Found, to: Found): [string, string[]][] {
  return [...from.resized].filter(([path]) => !to.staged.has(path) && !to.resized.has(path));
}

export async function indexPart(repo: Repo, checkout: Checkout): Promise<Part & { isGuestReady: boolean }> {
  const { state } = checkout;
  const idle = { ids: [], apply() {}, isGuestReady: true };
  if (checkout.isFill) return { ...idle, apply: () => fill(repo, checkout) };
  if (stampAt(checkout.host) === state.index.host && stampAt(checkout.guest) === state.index.guest) return idle;
  const agreed = agreedEntries(repo, checkout);
  const [before, host, guest] = await Promise.all([
    agreed,
    findChanges(repo, checkout, 'host', agreed),
    findChanges(repo, checkout, 'guest', agreed).catch(passOver("reading the task's index")),
  ]);
  if (!guest) return idle;
  // Where both changed a path, the host's stays.
  const proposed = [...guest.staged].filter(([path]) => !host.staged.has(path));
  const blobs = proposed.flatMap(([, entries]) => entries.map(fieldsOf)).filter(({ mode }) => mode !== GITLINK);
  const part = {
    ids: blobs.map(({ id }) => id),
    isGuestReady: true,
    async apply(admitted: Admitted) {
      const gitlinks = new Set(before.filter((entry) => /^\d+ . 160000 /.test(entry)).map(pathOf));
      const passing = proposed.filter(([path, entries]) => mayGoUp(repo, entries, gitlinks.has(path), admitted));
      const up = new Map([...passing, ...resizedOnlyIn(guest, host)]);
      const news = [...host.staged].filter(
        ([path, now]) => !guest.staged.has(path) || withoutSizes(guest.staged.get(path)) !== withoutSizes(now),
      );
      const hostStamp = await write(repo, checkout, host, up);
      const guestStamp = await write(repo, checkout, guest, new Map([...news, ...resizedOnlyIn(host, guest)]));
      if (!hostStamp) repo.putOff('the index is locked');
      part.isGuestReady = guestStamp !== undefined;
      const settled = new Map([...(guestStamp ? [...host.resized, ...host.staged] : []), ...(hostStamp ? up : [])]);
      const file = join(repo.staging, namesOf(checkout).agreed);
      if (settled.size > 0 || !tryLstat(file)) writeAtomic(file, raw(withChanges(before, settled).join('\0')));
      // With no stamp, a side is read again by the next pass.
      const isDone = hostStamp !== undefined && guestStamp !== undefined;
      state.index = {
        host: isDone ? hostStamp : '',
        guest: isDone && passing.length === proposed.length ? guestStamp : '',
      };
    },
  };
  return part;
}
