import { existsSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { makePrivateDir } from '../base/files.ts';
import { digest } from '../base/ids.ts';

/*
 * `cleanup` writes its mark and then reads the leases. A launch writes its lease and then reads the mark.
 * So whichever comes second sees the other, and a stopped task cannot start later.
 */

export function stopMarksDir(stateDir: string): string {
  return join(stateDir, 'stopped');
}

export function markStopped(stateDir: string, taskId: string): void {
  const mark = join(stopMarksDir(stateDir), digest(taskId));
  makePrivateDir(dirname(mark));
  writeFileSync(mark, '');
}

export function isMarkedStopped(stateDir: string, taskId: string): boolean {
  return existsSync(join(stopMarksDir(stateDir), digest(taskId)));
}
