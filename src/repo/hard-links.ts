import * as fs from 'node:fs';
import { basename, dirname } from 'node:path';
import { Exit, errorCode, Failure } from '../base/failure.ts';
import { tryLstat } from '../base/paths.ts';
import { lastWords, run } from '../base/spawn.ts';
import type { Workspace } from '../model/workspace.ts';
import { glance } from './glance.ts';
import { raw, resolveBytes, shown, toBytes } from './guard/bytes.ts';

/* A write through a hard link changes the file under all of its names, such as the one in pnpm's store. */

const { O_RDONLY, O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK, COPYFILE_EXCL, COPYFILE_FICLONE } = fs.constants;
/** The name of a copy until it is whole. */
export const UNFINISHED_COPY = '.agor-sandbox-copy';

/** The files with more than one name, as byte strings. The git directory is not the guest's to write. */
async function linkedFiles({ worktree, gitDir }: Pick<Workspace, 'worktree' | 'gitDir'>): Promise<string[]> {
  const few = glance(worktree, gitDir);
  if (few) return few.filter(([, stats]) => stats.isFile() && stats.nlink > 1).map(([path]) => path);
  const pruned = gitDir === `${worktree}/.git` ? ['-path', './.git', '-prune', '-o'] : [];
  const argv = ['find', '.', ...pruned, '-type', 'f', '-links', '+1', '-print0'];
  const result = await run(argv, {
    env: { PATH: '/usr/bin:/bin:/run/current-system/sw/bin' },
    cwd: worktree,
    encoding: 'latin1',
  });
  // It exits 1 at a folder that it cannot read, or that has just gone.
  if (result.code > 1) {
    const what = `${worktree} could not be searched for hard links: ${lastWords({ ...result, stdout: '' }, 1)}.`;
    throw new Failure(Exit.setup, what, 'Check that "find" is installed.');
  }
  const top = toBytes(worktree);
  return [...result.stdout.matchAll(/\.([^\0]*)\0/g)].map(([, path]) => top + path);
}

function withOutsideNames(paths: string[]): string[] {
  const files = new Map<string, { count: bigint; names: string[] }>();
  for (const path of paths) {
    const stats = fs.lstatSync(raw(path), { bigint: true, throwIfNoEntry: false });
    if (!stats) continue;
    const file = files.get(`${stats.dev} ${stats.ino}`) ?? { count: stats.nlink, names: [] };
    file.names.push(path);
    files.set(`${stats.dev} ${stats.ino}`, file);
  }
  return [...files.values()].flatMap(({ count, names }) => (names.length < count ? names : []));
}

/** A guest can change a file of ours whatever its mode, and another's only if we can. */
function isAtRisk(file: Buffer): boolean {
  if (tryLstat(file)?.uid === process.getuid?.()) return true;
  try {
    fs.accessSync(file, fs.constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

function replaceWithCopy(folder: string, name: string): void {
  const [file, copy] = [raw(`${folder}/${name}`), raw(`${folder}/${UNFINISHED_COPY}-${process.pid}`)];
  if (!isAtRisk(file)) return;
  const source = fs.openSync(file, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  try {
    const stats = fs.fstatSync(source);
    if (!stats.isFile() || stats.nlink === 1) return;
    fs.copyFileSync(`/dev/fd/${source}`, copy, COPYFILE_EXCL | COPYFILE_FICLONE);
    if (process.getuid?.() === 0) fs.lchownSync(copy, stats.uid, stats.gid);
    fs.lutimesSync(copy, stats.atimeMs / 1000, stats.mtimeMs / 1000);
    fs.renameSync(copy, file);
  } catch (error) {
    fs.rmSync(copy, { force: true });
    throw error;
  } finally {
    fs.closeSync(source);
  }
}

/** Another task may be live here, and may put a link in a folder's place. So on Linux the folder is held open. */
function separate(path: string): void {
  const folder = dirname(path);
  const fd = fs.openSync(raw(folder), O_RDONLY | O_DIRECTORY);
  const { mode, uid } = fs.fstatSync(fd);
  const held = process.platform === 'linux' ? `/proc/self/fd/${fd}` : folder;
  const isOurs = resolveBytes(held) === folder;
  const isLocked = isOurs && (mode & 0o200) === 0 && uid === process.getuid?.();
  try {
    if (isLocked) fs.fchmodSync(fd, mode | 0o200);
    if (isOurs) replaceWithCopy(held, basename(path));
  } finally {
    if (isLocked) fs.fchmodSync(fd, mode);
    fs.closeSync(fd);
  }
}

/** Gives each file that also has a name outside the workspace a copy of its own. Returns how many had one. */
export async function separateHardLinks(workspace: Pick<Workspace, 'worktree' | 'gitDir'>): Promise<number> {
  const paths = withOutsideNames(await linkedFiles(workspace));
  for (const path of paths) {
    try {
      separate(path);
    } catch (error) {
      if (errorCode(error) === 'ENOENT' && !tryLstat(raw(path))) continue;
      const what = `${shown(path)} is a hard link to a file outside the workspace, and could not be replaced by a copy (${errorCode(error)}).`;
      throw new Failure(Exit.refused, what, 'Make room for the copy, or remove the link.');
    }
  }
  return paths.length;
}
