import { fstatSync, readFileSync } from 'node:fs';
import { asFailure } from '../base/failure.ts';
import { Log } from '../base/log.ts';
import { warn } from '../base/output.ts';
import { tryLstat } from '../base/paths.ts';
import { ignoreSignals } from '../base/signals.ts';
import { dropLease, readLease } from '../lease/lease.ts';
import { COPY_KINDS, copyFile, writeCopy } from '../model/copies.ts';
import { teardown } from './teardown.ts';

/*
 * Started by the watchdog of owner.ts when a lease's owner exits: watchdog.cjs STATE_DIR NAME PID STARTED [--copies]
 * With --copies, descriptors 3 and 4 are the copies of the lease and the baseline.
 */

/** Puts back the copies that were deleted under a live sandbox. */
function restoreCopies(stateDir: string, name: string): void {
  const lost = COPY_KINDS.map((kind, index) => ({ file: copyFile(stateDir, name, kind), fd: 3 + index })).filter(
    ({ file, fd }) => fstatSync(fd).size > 0 && !tryLstat(file),
  );
  for (const { file, fd } of lost) writeCopy(file, readFileSync(fd));
  if (lost.length > 0)
    warn(`warning: the state directory ${stateDir} was removed under sandbox ${name}, which is removed now.`);
}

async function main([stateDir = '', name = '', pid, started = '', flag]: string[]): Promise<void> {
  if (flag === '--copies') restoreCopies(stateDir, name);
  const lease = readLease(stateDir, name);
  if (!lease) return dropLease(stateDir, name);
  const log = new Log(lease.logFile);
  const { messages } = await teardown(stateDir, name, { pid: Number(pid), started });
  for (const message of messages) log.say(message);
}

ignoreSignals();
// Only a crash is worth another try, so a failure that is explained exits 0.
main(process.argv.slice(2))
  .catch((error) => warn(asFailure(error).message))
  .finally(() => process.exit(0));
