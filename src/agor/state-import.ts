import { constants, copyFileSync, mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { readState, writeState } from '../agents/folder.ts';
import { readText } from '../base/files.ts';
import { digest } from '../base/ids.ts';
import { tryLstat } from '../base/paths.ts';

/**
 * Where `init` puts a branch's earlier conversations, laid out like an agent folder, with a stamp in `FOLDER.stamp`.
 * It does not know Agor's users, so each one's agent folder takes a copy at that user's next prompt.
 */
export function importFolder(stateDir: string, worktree: string): string {
  return join(stateDir, 'imports', digest(worktree));
}

/** Adds what `to` lacks. A task wrote `to`, so a link in it is left alone and never followed. */
function copyMissing(from: string, to: string): void {
  for (const entry of readdirSync(from, { withFileTypes: true })) {
    const [source, target] = [join(from, entry.name), join(to, entry.name)];
    if (entry.isFile() && !tryLstat(target)) copyFileSync(source, target, constants.COPYFILE_EXCL);
    if (!entry.isDirectory()) continue;
    if (!tryLstat(target)) mkdirSync(target, { mode: 0o700 });
    if (tryLstat(target)?.isDirectory()) copyMissing(source, target);
  }
}

/** Gives a prepared agent folder what was imported since its last turn. True if there was anything. */
export function copyImports(stateDir: string, folder: string): boolean {
  const record = readState(folder);
  const source = importFolder(stateDir, record?.worktree ?? '');
  const stamp = readText(`${source}.stamp`);
  if (!record || stamp === undefined || stamp === record.imported) return false;
  copyMissing(source, folder);
  writeState({ ...record, folder, imported: stamp });
  return true;
}
