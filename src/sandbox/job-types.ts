import type { Duplex, Readable } from 'node:stream';
import type { Failure } from '../base/failure.ts';
import type { Say } from '../base/output.ts';
import type { Sink } from '../base/spawn.ts';
import type { Approver } from '../gate/approvals.ts';
import type { GateEvent } from '../gate/gate.ts';
import type { Handler } from '../gate/handler.ts';
import type { Secret } from '../model/secrets.ts';
import type { Endpoint, Mount } from '../model/spec.ts';
import type { Order } from '../protocol/job.ts';
import type { GuestPart } from './job-plan.ts';

/** What a feature adds to one job. `combine` merges the parts. */
export interface JobSpec {
  guest?: GuestPart;
  /** Variables for the guest that must be in no file and no argv. */
  variables?: Record<string, string>;
  /** For the gate to put in, besides the plan's. */
  secrets?: Secret[];
  /** Those that arrive while the job runs. */
  held?(): Secret[];
  /** They come before the gate's own. */
  handlers?: Handler[];
  /** Further values that must not reach the log of connections. */
  hidden?: (string | undefined)[];
  /** Hosts whose denial draws no advice. */
  quiet?: string[];
  /** Hosts that are open to this job alone. */
  rules?: string[];
  /** Who answers for `--ask`. */
  approver?: Approver;
  binds?: Mount[];
  /** The servers that must answer before the command starts. */
  probes?: Endpoint[];
}

export interface JobOptions extends JobSpec {
  /**
   * A `task` is Agor's executor, a `run` is the one command that a sandbox was made for, and a `resident` has no
   * command. Each of those lasts as long as its sandbox. A `command` comes later, and shares that job's network.
   */
  role: 'task' | 'run' | 'resident' | 'command';
  command: string[];
  input?: string | Readable;
  stdout: Sink;
  stderr: Sink;
  say: Say;
  onEvent?(event: GateEvent): void;
  onListening?(port: number): void;
}

export function isMain({ role }: JobOptions): boolean {
  return role !== 'command';
}

export interface JobEnd {
  code: number;
  /** Set if the command never ran, or the sandbox failed under it. */
  failure?: Failure;
  /** All that the job started has ended with it. */
  isGone: boolean;
}

export interface RunningJob {
  id: string;
  /** Resolves when the command is about to run. It never does for a job that fails first. */
  started: Promise<void>;
  ended: Promise<JobEnd>;
  /** False if the guest launcher is not listening. */
  send(order: Order): boolean;
  /** Joins a connection of the host to a port of the guest's loopback. */
  passIn(socket: Duplex, port: number): void;
  /** Passes SIGTERM to the command, and waits at most two seconds for it to end. */
  stop(): Promise<void>;
  /** Ends the command and all that it started, in a sandbox that stays. Rejects if that cannot be confirmed. */
  kill(): Promise<void>;
}
