import type { Route } from '../../../protocol/job.ts';

export interface Target {
  port: number;
  routes: Route[];
  tls?: boolean;
}

/** What the probe is to try inside the sandbox. */
export interface ProbeOrder {
  /** Unique to this run. It is the commit's subject. */
  nonce: string;
  /** A host file beside the worktree. */
  besideFile: string;
  daemon: Target;
  /** Set if the daemon filter is on. */
  filteredUrl?: string;
  otherPort: Target;
  deniedHost: Target;
  /** Left out when there is no key to try. */
  usaiUrl?: string;
  key?: KeyPrint;
  /** One that the payload holds in ANTHROPIC_API_KEY. */
  providerKey?: KeyPrint;
  sessionToken?: KeyPrint;
}

/** Lets the probe look for a key without being told it. */
export interface KeyPrint {
  sha256: string;
  length: number;
}

export interface Attempt {
  route: string;
  /** A server answered with success. */
  reached: boolean;
  /** It was the daemon filter that answered. */
  isFiltered?: boolean;
  outcome: string;
}

export interface ProbeReport {
  cwd: string;
  commit: { id?: string; error?: string };
  canChangeHostGit: boolean;
  /** The error code of reading the file beside the worktree, or "read". */
  beside: string;
  daemon: Attempt[];
  /** Calls to the daemon that are not the task's own. */
  outsideCalls?: Attempt[];
  sawToken?: boolean;
  otherPort: Attempt[];
  deniedHost: Attempt[];
  /** The start of USAI_API_KEY, unless that is the key itself. */
  placeholder?: string;
  sawKey: boolean;
  provider?: { sawKey: boolean; hasPlaceholder: boolean };
  /** The statuses of /models with the placeholder, and with a key that is certainly wrong. */
  usai?: { status?: number; withWrongKey?: number; error?: string };
}

/** What the probe's commit changes. The repository starts with the script, as an executable. */
export const COMMITTED = { script: 'script.sh', link: 'verified.link', file: 'verified.txt' };

/** Files in the worktree, through which `verify --agor` and the probe talk. */
export const PROBE_FILES = {
  program: 'verify-probe.cjs',
  order: 'verify-order.json',
  report: 'verify-report.json',
  seen: 'verify-seen',
};
