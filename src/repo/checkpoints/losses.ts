import { MIB } from '../../base/files.ts';
import { type Change, compareTrees } from './changes.ts';
import { skippedIn } from './choose.ts';
import type { Checkpoint, TurnRecord } from './records.ts';
import { fields, inStore, joined, onHost, type Store } from './store.ts';

/* Tells a turn that destroyed uncommitted work from one that went on with it. */

/** Past this many files, one counts as destroyed only if it was deleted or put back as the commit has it. */
const MOST_READ = 30;
/** Binary, or with lines that no person wrote. */
const GENERATED = /\0|^.{1000}/m;
const LFS_POINTER = 'version https://git-lfs';

/** The blobs of one file: in the commit, before the turn, and after it. */
interface Suspect {
  path: string;
  base?: string;
  work: string;
  left?: string;
}

function linesOf(text = ''): Set<string> {
  return new Set(text.split('\n').map((line) => line.trim()));
}

/** Whether `work` had something that `base` lacks, and `left` has none of it. */
function isDestroyed(base: string | undefined, work: string, left: string | undefined): boolean {
  if (base?.startsWith(LFS_POINTER) || (base ?? '') === work.replaceAll('\r\n', '\n')) return false;
  if (left === undefined || left === base) return true;
  if (GENERATED.test(work)) return false;
  const [committed, remaining] = [linesOf(base), linesOf(left)];
  const own = [...linesOf(work)].filter((line) => /\w/.test(line) && !committed.has(line));
  return own.length > 0 && !own.some((line) => remaining.has(line));
}

/** Large blobs are left out. */
async function readBlobs(store: Store, ids: string[]): Promise<Map<string, string>> {
  const ask = (how: string, some: string[]) => inStore(store, ['cat-file', how], { input: joined(some, '\n') });
  const headers = fields(await ask('--batch-check', ids), '\n').map((line) => line.split(' '));
  const small = headers.filter(([, , size]) => Number(size) <= MIB);
  const output = await ask(
    '--batch',
    small.map(([id = '']) => id),
  );
  const blobs = new Map<string, string>();
  let at = 0;
  for (const [id = '', , size] of small) {
    const start = output.indexOf('\n', at) + 1;
    blobs.set(id, output.slice(start, start + Number(size)));
    at = start + Number(size) + 1;
  }
  return blobs;
}

/** What the turn has committed, on any branch, or stashed. */
async function savedSince({ place }: Store, { startedAt, before }: TurnRecord, after: Checkpoint): Promise<string[]> {
  if (!place.gitDir) return [];
  const since = `--max-age=${Math.floor(startedAt / 1000) - 1}`;
  const tips = [after.git?.commit ?? [], before.git?.commit ? `^${before.git.commit}` : []].flat();
  const list = ['rev-list', '--objects', '--no-object-names', '--missing=allow-any', since, '--branches'];
  return fields(await onHost(place, [...list, '--glob=refs/stas[h]', ...tips, '--']), '\n');
}

/** The files that were moved and edited too. */
async function movedIn(store: Store, before: Checkpoint, after: Checkpoint): Promise<Set<string | undefined>> {
  const list = ['diff-tree', '-r', '-z', '-M', '-l200', '--diff-filter=R', '--name-status', before.tree, after.tree];
  return new Set(fields(await inStore(store, list)).filter((_, at) => at % 3 === 1));
}

/** The paths whose content was in no commit before the turn, and is now only in its checkpoint. */
export async function destroyedBy(store: Store, turn: TurnRecord, after: Checkpoint, changes: Change[]) {
  const { before } = turn;
  const isSkipped = skippedIn(after.skipped);
  const touched = changes.filter(({ path, from, to }) => from && from.id !== to?.id && (to || !isSkipped(path)));
  if (touched.length === 0) return [];
  const commit = before.git?.commit;
  const uncommitted = commit ? await compareTrees(store, `${commit}^{tree}`, before.tree) : undefined;
  const bases = uncommitted && new Map(uncommitted.map(({ path, from }) => [path, from?.id]));
  const arrived = new Set(changes.map(({ to }) => to?.id));
  const dirty = touched
    .filter(({ path, from }) => (bases?.has(path) ?? true) && !arrived.has(from?.id))
    .map(({ path, from, to }): Suspect => ({ path, base: bases?.get(path), work: from?.id ?? '', left: to?.id }))
    .filter(({ base, work }) => base !== work);
  if (dirty.length === 0) return [];

  const ids = dirty.slice(0, MOST_READ).flatMap(({ base, work, left }) => [base ?? [], work, left ?? []].flat());
  const blobs = await readBlobs(store, ids);
  const lost = dirty.filter(({ base, work, left }) => {
    const isRead = [base, work, left].every((id) => id === undefined || blobs.has(id));
    if (!isRead) return left === undefined || left === base;
    return isDestroyed(blobs.get(base ?? ''), blobs.get(work) ?? '', blobs.get(left ?? ''));
  });
  if (lost.length === 0) return [];
  const [saved, moved] = await Promise.all([savedSince(store, turn, after), movedIn(store, before, after)]);
  const safe = new Set(saved);
  return lost.filter(({ path, work }) => !safe.has(work) && !moved.has(path)).map(({ path }) => path);
}
