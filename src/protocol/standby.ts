import type { Job } from './job.ts';

/*
 * A spare's guest launcher is started before its job exists. It starts the executor, which loads and then waits. At the
 * claim the job is set up as any other is, and that executor serves it only if it is what a cold start would have made.
 */

/** Before a launcher's arguments: the job comes with the first byte of stdin, or with CLAIMED_FILE if stdin is empty. */
export const STANDBY_FLAG = '--standby';
/** These two lie beside the guest launcher. */
export const STANDBY_FILE = 'standby.json';
export const CLAIMED_FILE = 'claimed';
/** The guest launcher's line on stderr, once it has done all that it can do ahead. */
export const STANDING_BY = 'agor-sandbox: the sandbox waits for its task.';

/** A job whose command is a Node program that reads a payload from stdin, applies its variables, and then loads more. */
export interface Loading {
  /** The file in which the program notes, as it exits, what it has loaded. A guest can write it. */
  notes: string;
  /** The payload's variables that hold no secret. */
  env: Record<string, string>;
  /** The names of its others. */
  withheld: string[];
  /** The names of the job's own variables that may hold a secret. */
  ofJob: string[];
}

/** What the next job is expected to be. It holds no token or key. */
export interface Standby
  extends Pick<Job, 'cwd' | 'env' | 'unset' | 'lastingHome' | 'umask' | 'trust' | 'usesOwnNode'> {
  jobFile: string;
  argv: string[];
  path: string[];
  loading: Loading;
}

/** Holds a `PreloadOrder` as JSON, for guest/executor.ts. */
export const PRELOAD_VARIABLE = 'AGOR_SANDBOX_PRELOAD';

export interface PreloadOrder {
  notes: string;
  /** Variables that Node must not start with, and the program must see. Null takes one away. */
  env: EnvChanges;
  /** Set if the program is started ahead: the variables that its payload is expected to have. */
  payloadEnv?: Record<string, string>;
}

export type EnvChanges = Record<string, string | null>;

/** What a program that was started ahead writes to its descriptor 3. The answer is `EnvChanges`. */
export interface Reads {
  /** The names of the variables that it read before it asked for its payload, and of those that it read afterwards. */
  early: string[];
  late: string[];
}
