import { cpSync, mkdirSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { errorCode } from '../base/failure.ts';
import { listDir, removeTree } from '../base/files.ts';
import { contains, realPath, tryLstat } from '../base/paths.ts';
import { readPointer } from './workspace.ts';

/*
 * A record is a worktree's folder under the git directory's `worktrees/`. To a guest the other worktrees look deleted,
 * so its "git worktree prune" would destroy their records. Where a backend can, it shows the guest a private
 * `worktrees/` instead: its own records, read-only links to the others, and room for new ones.
 */

/** The `.git` file that a record belongs to, if that lies in a folder below `worktree`. */
function pointerInside(record: string, worktree: string, base = record): string | undefined {
  const named = readPointer(join(record, 'gitdir'));
  const pointer = named === undefined ? undefined : resolve(base, named);
  if (pointer === undefined || !pointer.endsWith('/.git')) return undefined;
  // Resolving links costs more than the rest, and most records are nowhere near.
  const isNear = pointer.includes(worktree.slice(worktree.lastIndexOf('/')));
  const folder = isNear ? realPath(dirname(pointer)) : undefined;
  return folder && folder !== worktree && contains(worktree, folder) ? join(folder, '.git') : undefined;
}

/** The records of the worktrees that lie inside this one. */
export function nestedRecords(gitDir: string, worktree: string): string[] {
  return listDir(join(gitDir, 'worktrees'))
    .map((name) => join(gitDir, 'worktrees', name))
    .filter((record) => pointerInside(record, worktree) !== undefined && tryLstat(record)?.isDirectory());
}

/** `view` is where the guest sees the whole git directory read-only. `own` are mounted over their folders. */
export function makePrivateRecords(folder: string, gitDir: string, own: string[], view: string): void {
  mkdirSync(folder, { recursive: true });
  for (const name of listDir(join(gitDir, 'worktrees'))) {
    if (own.includes(join(gitDir, 'worktrees', name))) mkdirSync(join(folder, name));
    else symlinkSync(join(view, 'worktrees', name), join(folder, name));
  }
}

function moveFolder(from: string, to: string): void {
  try {
    renameSync(from, to);
  } catch (error) {
    if (errorCode(error) !== 'EXDEV') throw error;
    const filter = (path: string) => tryLstat(path)?.isFile() || tryLstat(path)?.isDirectory() || false;
    cpSync(from, to, { recursive: true, preserveTimestamps: true, filter });
  }
}

/**
 * Moves the records that a guest made from its private folder into the repository, and returns their new paths. One
 * for a worktree outside `worktree` went with the sandbox. A record that the guest emptied is removed.
 */
export function adoptRecords(folder: string, gitDir: string, worktree: string): string[] {
  const records = join(gitDir, 'worktrees');
  const adopted: string[] = [];
  for (const name of realPath(records) === records ? listDir(folder) : []) {
    const made = join(folder, name);
    if (!tryLstat(made)?.isDirectory()) continue;
    const pointer = pointerInside(made, worktree, join(records, name));
    if (pointer === undefined || !tryLstat(pointer)?.isFile()) {
      const isEmptied = tryLstat(join(records, name))?.isDirectory() && listDir(join(records, name)).length === 0;
      if (isEmptied) removeTree(join(records, name));
      continue;
    }
    // The host may have taken the name meanwhile.
    let record = join(records, name);
    for (let number = 1; tryLstat(record); number++) record = join(records, `${name}${number}`);
    mkdirSync(records, { recursive: true });
    moveFolder(made, record);
    if (record !== join(records, name)) writeFileSync(pointer, `gitdir: ${record}\n`);
    adopted.push(record);
  }
  removeTree(folder);
  return adopted;
}
