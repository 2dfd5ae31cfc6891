import { copyFileSync, rmSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { listDir, makePrivateDir, readText } from '../../base/files.ts';
import { tryLstat } from '../../base/paths.ts';
import { passOver } from '../../protocol/debug.ts';
import { hiddenIn } from './choose.ts';
import { fields, inStore, joined, onFiles, onHost, removal, type Store } from './store.ts';

/** These outrank a worktree's own attributes, so files go in and come back byte for byte. */
const ATTRIBUTES = '* -text -eol -filter -ident -working-tree-encoding !diff\n';
/** A plain folder seldom says what can be made again. */
const PLAIN_IGNORES = 'node_modules/\n.venv/\n__pycache__/';
const CONVERTED = ':(exclude,attr:!filter !ident !working-tree-encoding)';
const ENTRY = /(\S) (\d+) (\w+) \d\t([^\0]*)\0[^\0]*?size: (\d+)\tflags: \w+\n/g;

function configOf(format: string): string {
  return `[core]
repositoryformatversion = 1
bare = true
protectNTFS = false
splitIndex = false
compression = 1
looseCompression = 0
[extensions]
objectformat = ${format}
`;
}

export async function makeStore({ folder, place }: Store): Promise<void> {
  const format = place.gitDir ? await onHost(place, ['rev-parse', '--show-object-format']) : 'sha1';
  for (const part of ['refs', 'info', 'objects/info', 'objects/pack']) makePrivateDir(join(folder, part));
  writeFileSync(join(folder, 'HEAD'), 'ref: refs/heads/none\n');
  writeFileSync(join(folder, 'config'), configOf(format.trim()));
  writeFileSync(join(folder, 'info', 'attributes'), ATTRIBUTES);
  if (place.gitDir) writeFileSync(join(folder, 'objects', 'info', 'alternates'), `${place.gitDir}/objects\n`);
}

export function copyIgnores({ folder, place: { gitDir, ignoreFiles } }: Store): void {
  const files = [...ignoreFiles, ...(gitDir ? [join(gitDir, 'info', 'exclude')] : [])];
  const lists = [gitDir ? '' : PLAIN_IGNORES, ...files.map((file) => readText(file) ?? '')];
  writeFileSync(join(folder, 'info', 'exclude'), lists.join('\n'));
}

/** Git trusts an entry only if it is older than the index, so the copy keeps the time. */
export function copyIndex(from: string, to: string): void {
  const seconds = Math.floor(statSync(from).mtimeMs / 1000);
  copyFileSync(from, to);
  utimesSync(to, seconds, seconds);
}

/** Drops the entries that are no plain files of ours, and has those read again whose blob is not the file's own bytes. */
async function correctEntries(store: Store): Promise<void> {
  const [listed, converted] = await Promise.all([
    onFiles(store, ['ls-files', '--stage', '-v', '--debug', '-z']),
    onHost(store.place, ['ls-files', '-z', '--', CONVERTED]),
  ]);
  const entries = [...listed.matchAll(ENTRY)];
  if (entries.length !== fields(listed).length) throw new Error('this git lists its index in another form');
  const input = entries.map(([, , , id]) => `${id}\n`).join('');
  const sizes = fields(await inStore(store, ['cat-file', '--buffer', '--batch-check=%(objectsize)'], { input }), '\n');
  const filtered = new Set(fields(converted));
  const isHidden = hiddenIn(store.place);
  const lines = entries.flatMap(([, tag, mode, id = '', path = '', size], at) => {
    if (tag !== 'H' || mode === '160000' || isHidden(path)) return removal(path, id);
    // A blob whose line ends were converted has another size.
    return size === sizes[at] && !filtered.has(path) ? [] : [removal(path, id), `${mode} ${id} 0\t${path}`];
  });
  await onFiles(store, ['update-index', '--force-write-index', '-z', '--index-info'], { input: joined(lines) });
}

/** Starts the store's index from the host's, so that the first checkpoint need not read the files that git knows. */
export async function seedIndex(store: Store, index: string): Promise<void> {
  const own = store.place.record ?? store.place.gitDir;
  if (!own || !tryLstat(join(own, 'index'))) return;
  const shared = listDir(own).filter((name) => name.startsWith('sharedindex.'));
  try {
    for (const name of shared) copyFileSync(join(own, name), join(store.folder, name));
    copyIndex(join(own, 'index'), index);
    await correctEntries(store);
  } catch (error) {
    passOver("starting from the host's index")(error);
    rmSync(index, { force: true });
  } finally {
    for (const name of shared) rmSync(join(store.folder, name), { force: true });
  }
}
