import { createHash } from 'node:crypto';
import { createReadStream, createWriteStream, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import type { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { randomHex } from '../../base/ids.ts';
import { tryLstat } from '../../base/paths.ts';
import type { Env } from '../../base/spawn.ts';
import { debug } from '../../protocol/debug.ts';
import { bareGit } from '../git.ts';
import { type Admitted, ALTERNATES, asLines, gitOutput, isPartial, linesOf, type Repo } from './repo.ts';
import { entriesBelow, entriesOf, makeFolder, removeFile, streamFile, writeFile } from './untrusted.ts';

/* Objects go from the guest to the staging repository as files, and from there to the host through git, which hashes each. */

/** As git's own transfer.unpackLimit. */
const MOST_LOOSE = 100;
/** Each try at finding what is broken takes a few calls to git. */
const MOST_TRIES = 64;
const LARGE_FILES = 'lfs/objects';

async function copyTo(from: Readable, to: string, isRight = () => true): Promise<void> {
  const staged = join(dirname(to), `tmp_obj_${randomHex(8)}`);
  try {
    await pipeline(from, createWriteStream(staged, { flags: 'wx' }));
    if (isRight()) renameSync(staged, to);
  } finally {
    rmSync(staged, { force: true });
  }
}

async function takeLoose({ guest, staging }: Repo): Promise<void> {
  for (const { name: folder } of entriesOf(join(guest, 'objects')).filter(({ name }) => /^[\da-f]{2}$/.test(name))) {
    mkdirSync(join(staging, 'objects', folder), { recursive: true });
    for (const { name } of entriesOf(join(guest, 'objects', folder))) {
      const path = join('objects', folder, name);
      const from = /^[\da-f]+$/.test(name) && !tryLstat(join(staging, path)) && streamFile(join(guest, path));
      if (from) await copyTo(from, join(staging, path));
    }
  }
}

/** A pack's own index is not trusted. It only shows that the pack is complete. */
async function takePacks(repo: Repo): Promise<void> {
  const folder = join(repo.guest, 'objects', 'pack');
  const names = entriesOf(folder).map(({ name }) => name);
  for (const pack of names.flatMap((name) => /^([\w-]+)\.idx$/.exec(name)?.[1] ?? [])) {
    const mark = join(repo.staging, 'objects', `took-${pack}`);
    const input = !tryLstat(mark) && streamFile(join(folder, `${pack}.pack`));
    if (!input) continue;
    const isPromised = isPartial(repo) && names.includes(`${pack}.promisor`);
    const index = ['index-pack', '--stdin', ...(isPromised ? ['--promisor'] : [])];
    const { code } = await bareGit(isPromised ? repo.host : repo.staging, index, { input });
    input.destroy();
    if (code === 0) writeFileSync(mark, '');
  }
}

function largeFilesIn(gitDir: string): string[] {
  return entriesBelow(join(gitDir, LARGE_FILES)).flatMap(({ path, entry }) => (entry.isFile() ? path : []));
}

/** git-lfs checks out from a store that it borrows, but pushes only from its own. So that one gets links. */
export function lendLargeFiles({ host, guest, view }: Repo): void {
  for (const name of largeFilesIn(host).map((path) => relative(host, path))) {
    if (!tryLstat(join(guest, name))) writeFile(join(guest, name), { target: join(view, name) });
  }
}

async function takeLargeFiles({ host, guest }: Repo): Promise<void> {
  for (const path of largeFilesIn(guest)) {
    const id = basename(path);
    const to = join(host, LARGE_FILES, id.slice(0, 2), id.slice(2, 4), id);
    const from = /^[\da-f]{64}$/.test(id) && !tryLstat(to) && streamFile(path);
    if (!from) continue;
    makeFolder(dirname(to));
    const hash = createHash('sha256');
    from.on('data', (chunk) => hash.update(chunk));
    await copyTo(from, to, () => hash.digest('hex') === id);
  }
}

/** Loose objects come first, since the guest may be packing them. */
export async function takeObjects(repo: Repo): Promise<void> {
  await takeLoose(repo);
  await takePacks(repo);
  await takeLargeFiles(repo);
}

/** Empties the guest's store and the staging one. Their folders stay, since a VM may remember them. */
export function dropObjects({ guest, staging }: Repo): void {
  for (const store of [join(guest, 'objects'), join(staging, 'objects')]) {
    for (const { path, entry } of entriesBelow(store))
      if (!entry.isDirectory() && !path.endsWith(ALTERNATES)) removeFile(path);
  }
  largeFilesIn(guest).forEach(removeFile);
}

/** Those of `ids` that one object store has. The staging repository asks, since a partial clone would try to fetch. */
export async function typesIn(repo: Repo, store: 'host' | 'staging', ids: string[]): Promise<Admitted> {
  const env = { GIT_OBJECT_DIRECTORY: join(repo[store], 'objects') };
  const rows = await gitOutput(repo.staging, ['cat-file', '--batch-check'], { env, input: asLines(ids) });
  return new Map([...rows.matchAll(/^(\w+) (blob|tree|commit|tag) /gm)].map(([, id = '', type = '']) => [id, type]));
}

/** Gives the host all that `tips` lead to, short of `known`, and throws unless it is then whole there. */
export async function moveToHost(repo: Repo, tips: string[], known: string[], env: Env = {}): Promise<void> {
  const walk = isPartial(repo) ? ['--exclude-promisor-objects'] : [];
  const input = asLines([...tips, ...known.map((id) => `^${id}`)]);
  const base = join(repo.staging, 'objects', 'out');
  const staged = { ...env, GIT_OBJECT_DIRECTORY: join(repo.staging, 'objects') };
  const pack = ['pack-objects', '-q', '--revs', '--local', '--non-empty', '--no-use-bitmap-index', ...walk, base];
  for (const name of linesOf(await gitOutput(repo.host, pack, { env: staged, input }))) {
    const file = `${base}-${name}.pack`;
    const count = (await buffer(createReadStream(file, { end: 11 }))).readUInt32BE(8);
    const take = count < MOST_LOOSE ? ['unpack-objects', '-q'] : ['index-pack', '--stdin'];
    await gitOutput(repo.host, take, { input: createReadStream(file) }).finally(() => rmSync(file, { force: true }));
  }
  await gitOutput(repo.host, ['rev-list', '--objects', '--quiet', '--stdin', ...walk], { env, input });
}

/** What stopped a move, if the guest's objects are not the cause. */
const HOSTS_FAULT = /No space left|quota exceeded|Read-only file system|insufficient permission/i;

/** Brings objects to the host, where `known` are whole. One that is missing or broken holds up no other. */
export async function admit(repo: Repo, wanted: string[], known: string[]): Promise<Admitted> {
  let tries = 0;
  const attempt = async (ids: string[]): Promise<[string, string][]> => {
    if (ids.length === 0 || tries++ > MOST_TRIES) return [];
    try {
      const present = [...(await typesIn(repo, 'staging', ids)).keys()];
      await moveToHost(repo, present, known);
      return [...(await typesIn(repo, 'host', present))];
    } catch (error) {
      if (HOSTS_FAULT.test(String(error))) throw error;
      debug(`objects were not admitted: ${error}`);
      const half = ids.length >> 1;
      return half === 0 ? [] : [...(await attempt(ids.slice(0, half))), ...(await attempt(ids.slice(half)))];
    }
  };
  if (wanted.length > 0) await takeObjects(repo);
  return new Map(await attempt([...new Set(wanted)]));
}
