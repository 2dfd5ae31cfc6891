import { join } from 'node:path';
import { Exit, Failure } from '../../base/failure.ts';
import { readText } from '../../base/files.ts';
import { tryLstat } from '../../base/paths.ts';
import { quoteWord } from '../../base/shell.ts';
import type { KitCommand } from './kit.ts';

/*
 * With kits/msb-wrapper, an msb guest sees the host's own modes, links and owners. It can then write its mounts only
 * if its user has the host user's id. A kit that fails is only a warning to acq, so the result is tried out.
 */

const TRIAL_MODE = 0o751;

/** Gives acq's `agent` this process's ids, and has it leave a file and a link in `scratch`. */
export function sameFilesCommands(scratch: string): KitCommand[] {
  const [uid, gid] = [process.getuid?.(), process.getgid?.()];
  const takeIds = [
    // usermod is not in every image, and refuses while an earlier kit's process runs.
    `sed -i -E 's/^(agent:[^:]*):[0-9]+:[0-9]+:/\\1:${uid}:${gid}:/' /etc/passwd`,
    `sed -i -E 's/^(agent:[^:]*):[0-9]+:/\\1:${gid}:/' /etc/group`,
    // By id, since the image may have another name for it.
    `[ ! -d /etc/sudoers.d ] || printf '\\043%s ALL=(ALL) NOPASSWD:ALL\\n' ${uid} > /etc/sudoers.d/92-agor-sandbox`,
    `find /home/agent -xdev -exec chown -h ${uid}:${gid} {} + 2>/dev/null || true`,
  ];
  const tryOut = [
    `cd ${quoteWord(scratch)} && touch file && chmod ${TRIAL_MODE.toString(8)} file && ln -s file link &&`,
    'echo "$(id -u) $(stat -c %u file)" > ids',
  ];
  return [
    { user: '0', lines: takeIds },
    { user: '1000', lines: tryOut },
  ];
}

function difference(scratch: string): string | undefined {
  const file = tryLstat(join(scratch, 'file'));
  const ids = readText(join(scratch, 'ids'))?.trim();
  if (!file || ids === undefined) return 'the guest could not write to a mounted folder';
  if (!tryLstat(join(scratch, 'link'))?.isSymbolicLink()) return 'a link made in the guest is a plain file on the host';
  const mode = file.mode & 0o777;
  if (mode !== TRIAL_MODE)
    return `a file of mode ${TRIAL_MODE.toString(8)} in the guest has ${mode.toString(8)} on the host`;
  const [user, owner] = ids.split(' ').map(Number);
  if (user === file.uid && owner === file.uid) return undefined;
  return `the guest's user ${user} makes files that belong to ${owner} there and to ${file.uid} on the host`;
}

export function findDamage(scratch: string): Failure | undefined {
  const found = difference(scratch);
  if (found === undefined) return undefined;
  return new Failure(
    Exit.refused,
    `this sandbox would damage your files: ${found}.`,
    'Run "agor-sandbox doctor". acq must find msb by PATH, and the image needs sed, stat and a writable /etc/passwd. ' +
      'Otherwise use --backend local.',
  );
}
