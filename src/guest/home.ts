import { spawnSync } from 'node:child_process';
import {
  accessSync,
  appendFileSync,
  constants,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  renameSync,
  rmdirSync,
  rmSync,
  statSync,
  symlinkSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { passOver } from '../protocol/debug.ts';

/*
 * A home that lasts holds the agent's own files, and ours of one sandbox. Each of ours is noted before it is made, and
 * the next sandbox takes it away. All that happens inside, so the host never reads what a guest has left there.
 */

type Placed = { kind: 'file' | 'folder' } | { kind: 'link'; target: string };
type Note = Placed & { path: string };

const OURS = '.agor-sandbox';
const NOTES = `${OURS}/placed`;
/** What was in the way of one of ours has this after its name, until ours has gone. */
const ASIDE = '.before-sandbox';
/** Programs are installed in these, so they must be the lasting home's own even if the image has them too. */
const INSTALLED_IN = ['.config', '.local/bin', '.local/lib/node_modules', '.local/share', '.cargo/bin', 'go/bin'];
/** A VM's mount takes no Unix socket, so the folders of programs that need one stay on the VM's own disk. */
const WITH_SOCKETS = ['.gnupg', '.pm2', '.ssh'];

let home: string | undefined;
let hasMoved = false;
const placed = new Set<string>();
/** The image's own files, by the links that show them. */
const inImage = new Map<string, string>();

function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    passOver('a file of the home folder')(error);
    return undefined;
  }
}

function entryAt(path: string) {
  return attempt(() => lstatSync(path, { throwIfNoEntry: false }));
}

export function isWritableFolder(path: string): boolean {
  try {
    accessSync(path, constants.R_OK | constants.W_OK | constants.X_OK);
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}

function remove(path: string): void {
  try {
    rmSync(path, { recursive: true, force: true });
  } catch {
    spawnSync('chmod', ['-R', 'u+rwx', '--', path]);
    rmSync(path, { recursive: true, force: true });
  }
}

/** A link that the agent has replaced stays, and so does a folder that it has put something in. */
function takeAway(note: Note): void {
  const { path } = note;
  if (realpathSync(dirname(path)) !== dirname(path)) return;
  const there = entryAt(path);
  const isOurLink = note.kind === 'link' && there?.isSymbolicLink() && readlinkSync(path) === note.target;
  if (isOurLink || (note.kind === 'file' && there && !there.isDirectory())) rmSync(path);
  if (note.kind === 'folder' && there?.isDirectory()) rmdirSync(path);
  if (!entryAt(path) && entryAt(path + ASIDE)) renameSync(path + ASIDE, path);
}

function takeAwayLastSandbox(folder: string): void {
  const file = join(folder, NOTES);
  const lines = entryAt(file)?.isFile() ? attempt(() => readFileSync(file, 'utf8').trimEnd().split('\n')) : [];
  for (const line of lines?.reverse() ?? []) {
    attempt(() => {
      const note: Note = JSON.parse(line);
      takeAway({ ...note, path: join(folder, note.path) });
    });
  }
  remove(join(folder, OURS));
  mkdirSync(join(folder, OURS));
}

function makeFolder(path: string): void {
  if (isWritableFolder(path)) return;
  makeRoom(path, { kind: 'folder' });
  mkdirSync(path, { recursive: true });
}

/** Clears a place in the lasting home for something of ours, and notes it. Any other place is left as it is. */
export function makeRoom(spelled: string, what: Placed): void {
  if (!home || !spelled.startsWith(`${home}/`)) return;
  makeFolder(dirname(spelled));
  const path = join(realpathSync(dirname(spelled)), basename(spelled));
  if (!path.startsWith(`${home}/`) || placed.has(path)) return;
  placed.add(path);
  appendFileSync(join(home, NOTES), `${JSON.stringify({ ...what, path: path.slice(home.length + 1) })}\n`);
  if (!entryAt(path)) return;
  remove(path + ASIDE);
  renameSync(path, path + ASIDE);
}

/** Where a change to `path` must be made: in the image's home, if that is what shows there. */
export function behindImageLink(path: string): string {
  return inImage.get(path) ?? path;
}

/** What the image and its kits have in their home shows wherever the lasting one has nothing. */
function showImage(from: string, to: string): void {
  for (const name of readdirSync(from)) {
    const [target, path] = [join(from, name), join(to, name)];
    const there = entryAt(path);
    if (there?.isDirectory() && entryAt(target)?.isDirectory()) attempt(() => showImage(target, path));
    if (there) continue;
    makeRoom(path, { kind: 'link', target });
    symlinkSync(target, path);
    inImage.set(path, target);
  }
}

/** Makes `folder` the home, without what the last sandbox put there. It comes before all else that writes to the home. */
export function enterHome(folder: string | undefined): void {
  if (folder === undefined) return;
  const ofImage = process.env.HOME;
  takeAwayLastSandbox(folder);
  home = folder;
  process.env.HOME = folder;
  if (!ofImage || ofImage === folder || !entryAt(ofImage)) return;
  hasMoved = true;
  for (const part of INSTALLED_IN) makeFolder(join(folder, part));
  for (const name of WITH_SOCKETS) attempt(() => mkdirSync(join(ofImage, name), { recursive: true, mode: 0o700 }));
  showImage(ofImage, folder);
}

/** Java takes the home from /etc/passwd, where Maven and Gradle would miss their settings and caches. */
export function javaHomeOptions(): string[] {
  return hasMoved ? [`-Duser.home="${home}"`] : [];
}
