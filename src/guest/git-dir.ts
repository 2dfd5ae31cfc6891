import { spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, rmdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { GuestGitDir } from '../protocol/job.ts';
import { makeLink } from './paths.ts';

/* A VM mounts each folder at its own path, so there the launcher puts the private git directory in place. */

const BIND = 'mkdir -p -- "$3" && mount --rbind "$1" "$3" && mount --make-rprivate "$3" && mount --bind "$2" "$1"';

function isInPlace({ gitDir, source, head }: GuestGitDir): boolean {
  const [seen, wanted] = [gitDir, source].map((folder) => statSync(join(folder, head), { throwIfNoEntry: false }));
  return seen !== undefined && seen.dev === wanted?.dev && seen.ino === wanted.ino;
}

/** A guest's own mount table does not say what the host would refuse. */
function isReadOnly(folder: string): boolean {
  try {
    rmdirSync(mkdtempSync(join(folder, 'tmp_')));
    return false;
  } catch {
    return existsSync(folder);
  }
}

/** Links do where only the host's objects are mounted. Returns what went wrong, if anything did. */
export function placeGitDir(wanted: GuestGitDir): string | undefined {
  const { gitDir, source, view } = wanted;
  let said = '';
  if (!existsSync(join(gitDir, 'config'))) {
    makeLink({ path: view, target: gitDir });
    makeLink({ path: join(gitDir, 'worktrees'), target: join(source, 'worktrees') });
  } else if (!isInPlace(wanted)) {
    const { stderr, error } = spawnSync('sudo', ['-n', 'sh', '-c', BIND, 'sh', gitDir, source, view], {
      encoding: 'utf8',
    });
    said = `: ${error?.message ?? stderr.trim()}`;
  }
  if (!isInPlace(wanted)) return `the sandbox could not put its own git directory in the place of ${gitDir}${said}`;
  return isReadOnly(join(view, 'objects')) ? undefined : `the sandbox does not have ${gitDir}/objects read-only`;
}
