import { Exit, Failure } from '../../base/failure.ts';
import { contains, realPath, tryLstat } from '../../base/paths.ts';
import { lastWords, run } from '../../base/spawn.ts';
import type { Plan } from '../../model/plan.ts';
import type { Mount } from '../../model/spec.ts';
import { ownFolders } from './jail-plan.ts';

export interface GuestUser {
  uid: number;
  gid: number;
  /** The launcher is root and the worktree is this user's, so the guest runs as them on the host too. */
  isAnother: boolean;
}

/** Never root: programs such as tar and Postgres expect of root what a guest may not do. */
export function guestUser({ guard }: Plan): GuestUser {
  const [uid = 0, gid = 0] = [process.getuid?.(), process.getgid?.()];
  if (uid !== 0) return { uid, gid, isAnother: false };
  const owner = guard && tryLstat(guard.worktree);
  return owner?.uid ? { uid: owner.uid, gid: owner.gid, isAnother: true } : { uid: 1000, gid: 1000, isAnother: false };
}

/** Gives that other user the folders that the launcher made for the guest. Root's umask may have closed them. */
export async function handOver(
  mounts: Mount[],
  stateDir: string,
  runDir: string,
  { uid, gid }: GuestUser,
): Promise<void> {
  const made = mounts.flatMap(({ path, source = path, readOnly }) =>
    contains(readOnly ? runDir : realPath(stateDir), source) ? source : [],
  );
  const folders = new Set([...made, ...Object.values(ownFolders(runDir))]);
  const result = await run(['chown', '-hR', `${uid}:${gid}`, ...folders], {
    env: { PATH: '/usr/bin:/bin' },
    timeoutMs: 60_000,
  });
  // Another command of the box may remove a file meanwhile.
  if (result.code === 0 || /^(chown: .*: No such file or directory\n)+$/.test(result.stderr)) return;
  const what = `the sandbox's folders cannot be given to user ${uid}, who owns the worktree: ${lastWords(result)}.`;
  throw new Failure(Exit.setup, what, 'Run agor-sandbox as that user.');
}
