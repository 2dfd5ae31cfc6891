import {
  chmodSync,
  closeSync,
  constants,
  copyFileSync,
  fstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { listDir, removeTree } from './files.ts';
import { realPath, tryLstat } from './paths.ts';

/* The host's work in folders that a guest has written. Any name there may be a link to a file of the host. */

const ASIDE = '.before-settings';

/** macOS refuses a link anywhere in the path with this flag, which Node has no name for. */
const O_NOFOLLOW_ANY = 0x20000000;

/** Opens a plain file that is reached through no link, even while a guest is swapping the folders above it. */
function openPlainFile(path: string): number | undefined {
  const isLinux = process.platform === 'linux';
  let fd: number;
  try {
    fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK | (isLinux ? constants.O_NOFOLLOW : O_NOFOLLOW_ANY));
  } catch {
    return undefined;
  }
  if (fstatSync(fd).isFile() && (!isLinux || readlinkSync(`/proc/self/fd/${fd}`) === path)) return fd;
  closeSync(fd);
  return undefined;
}

export function readGuestFile(path: string): Buffer | undefined {
  const fd = openPlainFile(path);
  try {
    return fd === undefined ? undefined : readFileSync(fd);
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** Makes `path` a real folder below `root`, in place of whatever else is there. No guest may be at work in `root`. */
export function makeRealFolder(root: string, path: string): void {
  let folder = root;
  for (const name of path.split('/')) {
    folder = join(folder, name);
    if (tryLstat(folder)?.isDirectory()) {
      chmodSync(folder, 0o700);
    } else {
      removeTree(folder);
      mkdirSync(folder, { mode: 0o700 });
    }
  }
}

/** What is in the link's way steps aside until `removeLinkOver`. No guest may be at work in its folder. */
export function linkOver(path: string, target: string): void {
  removeTree(path + ASIDE);
  if (tryLstat(path)) renameSync(path, path + ASIDE);
  writeFileSync(`${path}.linked`, '', { flag: 'wx' });
  symlinkSync(target, path);
}

/** The names in a folder, where one that has stepped aside or been replaced still counts. */
export function namesUnderLinks(folder: string): string[] {
  return [...new Set(listDir(folder).map((name) => name.replace(/\.(linked|before-settings)$/, '')))];
}

export function removeLinkOver(path: string): void {
  // A marker without our link means that a task put its own file there.
  if (tryLstat(`${path}.linked`)) removeTree(path);
  removeTree(`${path}.linked`);
  if (!tryLstat(path) && tryLstat(path + ASIDE)) renameSync(path + ASIDE, path);
}

/** Copies a file that a live guest may hold to `path` below `root`, where none is at work. False if there is none. */
export function copyGuestFile(source: string, root: string, path: string): boolean {
  const fd = openPlainFile(source);
  if (fd === undefined) return false;
  try {
    makeRealFolder(root, dirname(path));
    const [target, staged] = [join(root, path), join(root, `${path}.arriving`)];
    removeTree(staged);
    copyFileSync(`/dev/fd/${fd}`, staged, constants.COPYFILE_FICLONE);
    chmodSync(staged, 0o600);
    if (tryLstat(target)?.isDirectory()) removeTree(target);
    renameSync(staged, target);
    return true;
  } finally {
    closeSync(fd);
  }
}

/** The plain files below a folder, by relative path. */
export function guestFilesUnder(folder: string, depthLeft = 6): string[] {
  try {
    if (realPath(folder) !== folder) return [];
    return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
      if (entry.isFile()) return entry.name;
      const inside =
        entry.isDirectory() && depthLeft > 0 ? guestFilesUnder(join(folder, entry.name), depthLeft - 1) : [];
      return inside.map((path) => join(entry.name, path));
    });
  } catch {
    // It is not there, or a task has locked it. Either way its tool cannot read it.
    return [];
  }
}
