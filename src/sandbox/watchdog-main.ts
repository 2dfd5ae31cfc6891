import { asFailure } from '../base/failure.ts';
import { discardStaged } from '../base/files.ts';
import { Log } from '../base/log.ts';
import { warn } from '../base/output.ts';
import { leaseFile, readLease } from './lease.ts';
import { teardown } from './teardown.ts';

/* Started by the watchdog of owner.ts when a lease's owner exits: watchdog.cjs STATE_DIR NAME PID STARTED */

async function main([stateDir = '', name = '', pid, started = '']: string[]): Promise<void> {
  const lease = readLease(stateDir, name);
  if (!lease) {
    discardStaged(leaseFile(stateDir, name));
    return;
  }
  const log = new Log(lease.logFile);
  const { messages } = await teardown(stateDir, name, { pid: Number(pid), started });
  for (const message of messages) log.say(message);
}

main(process.argv.slice(2)).then(
  () => process.exit(0),
  (error) => {
    warn(asFailure(error).message);
    process.exit(1);
  },
);
