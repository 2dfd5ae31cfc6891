import { spawnSync } from 'node:child_process';
import { accessSync, constants } from 'node:fs';
import { join } from 'node:path';
import { onExit } from 'signal-exit';
import { Exit, errorCode, Failure } from '../base/failure.ts';
import { makePrivateDir } from '../base/files.ts';
import { basicEnv } from '../base/host-env.ts';
import { warn } from '../base/output.ts';
import { ownProgram } from '../base/package.ts';
import { ancestors, tryLstat } from '../base/paths.ts';
import { identify, isAlive } from '../base/processes.ts';
import { startDetached } from '../base/spawn.ts';
import { sleepSync } from '../base/time.ts';
import { COPY_KINDS, copyFile } from '../model/copies.ts';
import { runDirOf } from '../model/layout.ts';
import { abandonLocks } from '../model/lock.ts';
import { killGroupNow } from './groups.ts';
import { LeaseHandle } from './handle.ts';
import { type Lease, readLease, writeLease } from './lease.ts';

/** Old Agor gives a request 60 s in all. */
const WAIT_MS = 45_000;

/**
 * While it waits, the watchdog is only a shell. It ignores the signals with which a service manager stops us all, and
 * holds the two copies open. At the user's limit of processes Node would hang or abort, so the shell first waits until
 * it can start as many as Node has threads. It cannot start `sleep` then, so it counts.
 */
const WATCHDOG = `trap "" TERM INT HUP USR1; lease=$1 baseline=$2 mask=$(umask); shift 2
umask 077; command exec 3<>"$lease" 4<>"$baseline" && set -- "$@" --copies; umask "$mask"
read _; tries=0
until command eval ':|:|:|:|:|:|:|:|:|:|:|:|:|:|:|:' 2>/dev/null || [ $((tries += 1)) -gt 300 ]; do
  count=0; while [ $((count += 1)) -lt 100000 ]; do :; done
done
trap - TERM INT HUP; exec "$@"`;

/** Frees what the watchdog needs: the locks of the lease and the git guard, and the room that the sandbox's processes take. */
function makeWay(stateDir: string, name: string): void {
  try {
    abandonLocks(stateDir);
    const lease = readLease(stateDir, name);
    const groups = lease?.owner.pid === process.pid ? lease.groups : [];
    for (const group of groups.filter(({ graceMs }) => graceMs === undefined)) killGroupNow(group);
  } catch {
    // The watchdog reports what is wrong with the lease.
  }
}

/**
 * Ties the teardown of a lease to the end of this process. A detached watchdog runs it when its stdin gets a line or
 * closes, which covers SIGKILL. On every other exit the hook sets it off and waits, so the caller finds nothing left.
 * Returns the way to run that hook early. A lease that has passed to another owner is left alone.
 */
export async function guaranteeTeardown(stateDir: string, name: string): Promise<() => void> {
  const { pid, started } = identify(process.pid);
  const [node = '', ...args] = [...ownProgram('watchdog'), stateDir, name, String(pid), started];
  const env = basicEnv();
  const copies = COPY_KINDS.map((kind) => copyFile(stateDir, name, kind));
  makePrivateDir(join(stateDir, 'copies'));
  const watchdog = await startDetached(['/bin/sh', '-c', WATCHDOG, 'agor-sandbox', ...copies, node, ...args], {
    env,
    stderr: 'inherit',
  });
  const id = identify(watchdog.pid);
  const tearDown = () => {
    makeWay(stateDir, name);
    if (!isAlive(id)) {
      spawnSync(node, args, { env, stdio: ['ignore', 'ignore', 'inherit'], timeout: WAIT_MS });
      return;
    }
    watchdog.stdin.write('\n');
    const deadline = Date.now() + WAIT_MS;
    while (isAlive(id) && Date.now() < deadline) sleepSync(3);
    if (isAlive(id)) warn(`sandbox ${name} is still being removed, in the background.`);
  };
  const removeHook = onExit(tearDown);
  return () => {
    tearDown();
    removeHook();
  };
}

/** A lease of this process's own. `close` returns once its sandbox has been removed. */
export interface Owned {
  lease: LeaseHandle;
  close(): void;
}

export type LeaseDetails = Pick<Lease, 'name' | 'kind' | 'worktree' | 'taskId' | 'stateFolder' | 'logFile' | 'spare'>;

/** Runs work that writes to the state directory, and explains it if that is full or read-only. */
export async function inStateDir<T>(stateDir: string, work: () => T | Promise<T>): Promise<T> {
  try {
    // Asked first, because a recursive mkdir reports a read-only file system as ENOENT.
    accessSync([stateDir, ...ancestors(stateDir)].find(tryLstat) ?? stateDir, constants.W_OK);
    return await work();
  } catch (error) {
    if (error instanceof Failure || errorCode(error) === undefined) throw error;
    const what = `the state directory ${stateDir} cannot be written (${errorCode(error)}).`;
    throw new Failure(Exit.setup, what, 'Free some space or make it writable, or choose another with --state-dir.');
  }
}

/** Makes this process the owner of a new, still empty lease. The process must end with `process.exit`. */
export async function takeLease(stateDir: string, details: LeaseDetails): Promise<Owned> {
  const owner = identify(process.pid);
  const lease: Lease = {
    version: 1,
    ...details,
    owner,
    createdAt: new Date().toISOString(),
    groups: [],
    folders: [runDirOf(stateDir, details.name)],
  };
  return inStateDir(stateDir, async () => {
    const close = await guaranteeTeardown(stateDir, details.name);
    writeLease(stateDir, lease);
    return { lease: new LeaseHandle(stateDir, details.name), close };
  });
}
