import { basename, join } from 'node:path';
import { Exit, Failure } from '../base/failure.ts';
import { contains, tryLstat } from '../base/paths.ts';
import { guestDir } from '../model/layout.ts';
import type { SandboxRequest } from '../model/plan.ts';
import type { Settings } from '../settings/settings.ts';

/* What the backends share whose mounts are fixed when the sandbox is made. */

/** Takes out the single files, which are copied into the guest's folder. `backend` is what a refusal calls it. */
export function separateFiles({ mounts, runDir }: SandboxRequest, backend: string) {
  const files = mounts.filter(({ path, source }) => !source && tryLstat(path)?.isFile());
  const folders = mounts.filter((mount) => !files.includes(mount));
  const writable = files.find((file) => !file.readOnly);
  if (writable) {
    throw new Failure(
      Exit.usage,
      `${backend} cannot mount the single file ${writable.path}.`,
      'Mount its folder, or add :ro.',
    );
  }
  const uncovered = files.filter((file) => !folders.some((folder) => contains(folder.path, file.path)));
  const copies = uncovered.map(({ path }, index) => [
    path,
    join(guestDir(runDir), 'files', `${index}`, basename(path)),
  ]);
  return { folders, copies: Object.fromEntries(copies) as Record<string, string> };
}

export function hideProblems(name: string, { hide }: Settings, why: string): Failure[] {
  const fix = 'Use --backend local, or keep those files outside the worktree.';
  return hide.length > 0 ? [new Failure(Exit.refused, `--hide does not work on ${name}, ${why}.`, fix)] : [];
}
