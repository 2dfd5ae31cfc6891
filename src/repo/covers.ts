import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { Exit, Failure } from '../base/failure.ts';
import type { Say } from '../base/output.ts';
import { ancestors, isDirectory, tryLstat } from '../base/paths.ts';
import { quoteWord } from '../base/shell.ts';
import type { Plan } from '../model/plan.ts';
import type { Mount } from '../model/spec.ts';
import { git } from './git.ts';
import { findHidden, isNamedBy } from './hidden.ts';

const MOST_HIDDEN = 1000;

/**
 * The read-only mounts that cover what `--hide` names. An untracked file looks empty. A tracked one shows what git
 * has of it, which the guest can read anyway, so that no commit takes it for changed.
 */
export async function coverHidden({ hide, runDir }: Plan, say: Say): Promise<Mount[]> {
  if (!hide) return [];
  const { worktree, globs } = hide;
  const listed = await git(['-c', 'safe.directory=*', 'ls-files', '--stage', '-z'], worktree);
  const entries = [...listed.stdout.matchAll(/(\d+) (\w+) \d\t([^\0]*)/g)];
  const tracked = new Map(entries.map(([, mode, id = '', path = '']) => [join(worktree, path), { mode, id }]));
  const withTracked = new Set([...tracked.keys()].flatMap(ancestors));
  const paths = findHidden(worktree, globs, (folder) => withTracked.has(folder));
  if (paths.length > MOST_HIDDEN) {
    throw new Failure(
      Exit.refused,
      `--hide names more than ${MOST_HIDDEN} files.`,
      'Name their folder, or narrow the pattern.',
    );
  }
  const linked = paths.find((path) => !tracked.has(path) && !isNamedBy(globs, worktree, path));
  if (linked) {
    const what = `--hide names a link to ${JSON.stringify(linked)}, and the guest could remove the link to uncover that.`;
    throw new Failure(
      Exit.refused,
      what,
      `Add --hide ${quoteWord(`/${relative(worktree, linked)}`)}, or remove the link.`,
    );
  }
  const folder = join(runDir, 'covers');
  mkdirSync(join(folder, 'folder'), { recursive: true });
  const binds: Mount[] = [];
  const inGit: string[] = [];
  for (const path of paths) {
    const { id = 'empty', mode = '100644' } = tracked.get(path) ?? {};
    const source = join(folder, isDirectory(path) ? 'folder' : `${id}-${mode}`);
    if (!tryLstat(source)) {
      const blob =
        tracked.has(path) &&
        (await git(['-c', 'safe.directory=*', 'cat-file', 'blob', id], worktree, { encoding: 'latin1' }));
      writeFileSync(source, blob ? blob.stdout : '', { encoding: 'latin1', mode: mode === '100755' ? 0o755 : 0o644 });
    }
    if (tracked.has(path)) inGit.push(relative(worktree, path));
    // A cover over a file that is as git has it would hide nothing, and would stop a checkout.
    const isSame =
      tracked.has(path) &&
      tryLstat(path)?.size === tryLstat(source)?.size &&
      readFileSync(path).equals(readFileSync(source));
    if (!isSame) binds.push({ source, path, readOnly: true });
  }
  if (inGit.length > 0) {
    say(
      `warning: --hide cannot hide what git has of ${JSON.stringify(inGit.slice(0, 5).join(', '))}. Only your uncommitted changes are hidden.`,
    );
  }
  return binds;
}
