import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { Quarantine } from '../guard/quarantine.ts';
import { KEPT, keepObjects } from './host-refs.ts';
import { typesIn } from './objects.ts';
import type { RefChange } from './policy.ts';
import { type Refs, writePacked } from './ref-files.ts';
import { hostCommand, makeBare, type Repo } from './repo.ts';
import { rootsOf, writeRoots } from './shallow.ts';

/* What the host did not take of a task's refs is kept, and named with the command that takes it. */

const MOST_NAMED = 10;

export interface Refusal extends RefChange {
  refused: string;
  /** The host could not be given all of its objects. */
  isBroken?: boolean;
}

export function shortName(ref: string): string {
  return JSON.stringify(ref.replace(/^refs\/(heads|tags)\//, ''));
}

/** A branch may be checked out, so its commits are offered under another name. */
function commandFor(repo: Repo, { name, guest }: Refusal): string {
  const branch = /^refs\/heads\/(.+)/.exec(name)?.[1];
  if (guest === undefined)
    return hostCommand(repo, ...(branch ? ['branch', '-D', '--', branch] : ['update-ref', '-d', name]));
  return hostCommand(repo, ...(branch ? ['branch', `from-task/${branch}`, guest] : ['update-ref', name, guest]));
}

/** Commits on top of a shallow fetch, say, which only a shallow repository can hold. */
async function keepBroken(repo: Repo, refusals: Refusal[]): Promise<void> {
  const present = await typesIn(
    repo,
    'staging',
    refusals.flatMap(({ guest }) => guest ?? []),
  );
  const refs: Refs = new Map(refusals.flatMap(({ name, guest = '' }) => (present.has(guest) ? [[name, guest]] : [])));
  if (refs.size === 0) return;
  const folder = new Quarantine(repo.stateDir).placeFor(repo.guest);
  cpSync(join(repo.staging, 'objects'), join(folder, 'objects'), { recursive: true });
  makeBare(folder, repo);
  writePacked(folder, refs);
  writeRoots(folder, rootsOf(repo.guest));
  const names = [...refs.keys()].slice(0, MOST_NAMED).map(shortName).join(', ');
  const take = hostCommand(repo, 'fetch', '--update-shallow', folder, 'refs/heads/*:refs/heads/from-task/*');
  repo.tell(`${names} stayed out of the repository, because a part of the history is missing. To take it: ${take}`);
}

export async function keepRefused(repo: Repo, all: Refusal[], host: Refs): Promise<void> {
  // The next fetch brings these again.
  const refusals = all.filter(({ name }) => !name.startsWith('refs/remotes/'));
  const [broken, whole] = [refusals.filter((each) => each.isBroken), refusals.filter((each) => !each.isBroken)];
  if (broken.length > 0 && repo.stage === 'last') await keepBroken(repo, broken);
  await keepObjects(
    repo,
    whole.flatMap(({ guest }) => guest ?? []),
    host,
  );
  for (const refusal of whole.slice(0, MOST_NAMED)) {
    const what = `the task's ${refusal.guest ? 'change to' : 'deletion of'} ${shortName(refusal.name)}`;
    repo.tell(
      `${what} stayed out of the repository, because ${refusal.refused}. To take it: ${commandFor(repo, refusal)}`,
    );
  }
  if (whole.length > MOST_NAMED) {
    const list = hostCommand(repo, 'for-each-ref', KEPT);
    repo.tell(
      `${whole.length - MOST_NAMED} more changes to refs stayed out. To list the commits that are kept: ${list}`,
    );
  }
}
