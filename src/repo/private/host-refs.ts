import { join } from 'node:path';
import { lastWords } from '../../base/spawn.ts';
import { bareGit } from '../git.ts';
import type { Refs, RefUpdate } from './ref-files.ts';
import { gitOutput, linesOf, type Repo } from './repo.ts';
import { readString } from './untrusted.ts';

/* The host's refs, which only git touches, since they may be in a reftable. */

export const KEPT = 'refs/agor-sandbox/kept';
export const KEPT_MS = 30 * 86_400_000;

export async function readHostRefs({ host }: Repo): Promise<Refs> {
  const rows = linesOf(await gitOutput(host, ['for-each-ref', '--format=%(refname) %(objectname) %(symref)']));
  return new Map(
    rows.map((row) => {
      const [name = '', id = '', target] = row.split(' ');
      return [name, target ? `ref: ${target}` : id];
    }),
  );
}

/** `folder` holds one worktree's metadata. */
export async function readHostHead(folder: string): Promise<string | undefined> {
  const head = readString(join(folder, 'HEAD'))?.trim();
  if (head !== 'ref: refs/heads/.invalid') return head;
  const { stdout } = await bareGit(folder, ['symbolic-ref', '-q', 'HEAD']);
  return stdout ? `ref: ${stdout.trim()}` : (await gitOutput(folder, ['rev-parse', 'HEAD'])).trim();
}

export async function isAncestor({ host }: Repo, older: string, newer: string): Promise<boolean> {
  return (await bareGit(host, ['merge-base', '--is-ancestor', older, newer])).code === 0;
}

/** Each is made only if the ref is still at `from`. Returns git's words for those that fail, which hold up no other. */
export async function updateHostRefs(repo: Repo, updates: RefUpdate[]): Promise<Map<string, string>> {
  if (updates.length === 0) return new Map();
  const commands = updates.map(({ name, from, to }) => {
    if (to === undefined) return `delete ${name}\0${from}\0`;
    return from === undefined ? `create ${name}\0${to}\0` : `update ${name}\0${to}\0${from}\0`;
  });
  const update = ['update-ref', '--no-deref', '-m', 'agor-sandbox: carried from a task', '-z', '--stdin'];
  const result = await bareGit(repo.host, update, { input: commands.join('') });
  if (result.code === 0) return new Map();
  if (updates.length === 1) return new Map(updates.map(({ name }) => [name, lastWords(result, 20)]));
  // Deletions go first, since one may make room for a new name.
  const sorted = updates.toSorted((a, b) => Number(a.to !== undefined) - Number(b.to !== undefined));
  const half = sorted.length >> 1;
  const first = await updateHostRefs(repo, sorted.slice(0, half));
  return new Map([...first, ...(await updateHostRefs(repo, sorted.slice(half)))]);
}

function dayOf(time: number): string {
  return new Date(time).toISOString().slice(0, 10);
}

/** Holds objects against the host's `git gc`, and lets go of those that have been held for long enough. */
export async function keepObjects(repo: Repo, ids: string[], host: Refs): Promise<void> {
  const wanted = [...new Set(ids)].map((id) => ({ name: `${KEPT}/${dayOf(Date.now())}/${id}`, to: id }));
  if (wanted.length === 0 && repo.stage !== 'last') return;
  const oldest = `${KEPT}/${dayOf(Date.now() - KEPT_MS)}`;
  const expired = [...host].filter(([name]) => name.startsWith(`${KEPT}/`) && name < oldest);
  const fresh = wanted.filter(({ name }) => !host.has(name));
  const failed = await updateHostRefs(repo, [...fresh, ...expired.map(([name, from]) => ({ name, from }))]);
  for (const { name, to } of fresh) {
    if (failed.has(name)) throw new Error(failed.get(name));
    host.set(name, to);
  }
  for (const [name] of expired) host.delete(name);
}
