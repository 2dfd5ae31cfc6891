import { Exit, Failure } from '../base/failure.ts';
import { randomHex } from '../base/ids.ts';
import { identify, signal } from '../base/processes.ts';
import { type Child, type StartOptions, start } from '../base/spawn.ts';
import { GROUP_VARIABLE, stopGroup } from './groups.ts';
import { type Group, type Lease, readLease, withLease, writeLease } from './lease.ts';

/** Adds to a lease, for its owner or for any other process that works in that sandbox. */
export class LeaseHandle {
  readonly stateDir: string;
  readonly name: string;

  constructor(stateDir: string, name: string) {
    this.stateDir = stateDir;
    this.name = name;
  }

  isOpen(): boolean {
    const lease = readLease(this.stateDir, this.name);
    return lease !== undefined && !lease.closing;
  }

  /** The error for work that a teardown by someone else has cut short. */
  removed(): Failure {
    const what = `sandbox ${this.name} was removed, because it was stopped or its branch was removed or cleaned.`;
    return new Failure(Exit.sandbox, what, 'Start the work again if it is still wanted.');
  }

  /** Runs `work` only if no teardown has begun, and holds any off meanwhile. `save` writes the changed lease. */
  whileOpen<T>(work: (lease: Lease, save: () => void) => T | Promise<T>): Promise<T> {
    return withLease(this.stateDir, this.name, (lease) => {
      if (!lease || lease.closing) throw this.removed();
      return work(lease, () => writeLease(this.stateDir, lease));
    });
  }

  /** Starts a program whose process group the teardown will end. A `tree` is also ended when its leader exits. */
  async start(
    argv: readonly string[],
    options: StartOptions,
    how: Pick<Group, 'tree' | 'graceMs'> = {},
  ): Promise<Child> {
    let group: Group | undefined;
    const mark = randomHex(16);
    const env = { ...options.env, [GROUP_VARIABLE]: mark };
    const child = await this.whileOpen((lease, save) => {
      const beforeRun = (pid: number) => {
        group = { ...identify(pid), ...how, mark };
        lease.groups = [...lease.groups.filter((old) => signal(-old.pid, 0)), group];
        save();
      };
      // The teardown gives it its grace, and needs its leader alive to find descendants that left the group.
      return start(argv, { ...options, env, beforeRun, isSupervised: how.graceMs !== undefined });
    });
    const exited = child.exited.then(async (code) => {
      if (group?.tree) await stopGroup({ ...group, graceMs: undefined });
      return code;
    });
    return { ...child, exited };
  }
}
