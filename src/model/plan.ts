import type { HostPort } from '../net/hosts.ts';
import type { ClosedPort, Forward, GateAddress, GuestGitDir, GuestLink, HomeFile } from '../protocol/job.ts';
import type { GatePlan } from './rules.ts';
import type { Secret } from './secrets.ts';
import type { Endpoint, Mount } from './spec.ts';
import type { WritableFolders } from './workspace.ts';

/** A private git directory, `source`, that is to stand in the place of the host's. */
export interface GitMounts extends GuestGitDir {
  /** The parts of the host's that the guest must read, if it can do without the rest. */
  stores?: string[];
}

/** What a sandbox must hold and reach, in no backend's terms. */
export interface SandboxRequest {
  name: string;
  /** This sandbox's private folder on the host. */
  runDir: string;
  /** Checked, at real paths. A mount may be a single file. */
  mounts: Mount[];
  /** For a backend that mounts each folder at its own path, and so cannot make the mounts that have a `source`. */
  git?: GitMounts;
  /** The symbolic links that the guest launcher will make, so that other spellings of the mounts work. */
  links: GuestLink[];
  endpoints: Endpoint[];
  allow: HostPort[];
  /** The rules of `agor-sandbox allow`. They can be taken back, so a backend must open no way of its own for them. */
  stored: HostPort[];
  /** The daemon's addresses. A backend must open no way of its own to them, whatever the endpoints and rules say. */
  closed: string[];
  /** The gate's port on the host's loopback, for a backend whose channel is dialled. */
  gatePort: number;
  /** Instructions for the agent, added to the kit's own. */
  context: string;
}

export interface Step {
  /** The step's name in messages. */
  what: string;
  argv: string[];
  /** A secret for its stdin, which is /dev/null otherwise: acq's create would eat a payload, and hangs on an open pipe. */
  stdin?: Secret;
  timeoutMs: number;
  /** While it fails with these words it is tried again, up to its time limit. */
  waitsOut?: string;
  /** Its exit code says nothing, and a later step fails if its work was not done. */
  mayFail?: boolean;
}

export interface Removal {
  steps: Step[];
  /** Prints the names of the sandboxes that exist, one to a line. */
  list: Step;
  /** This one's line there, if that is not its name. */
  listedAs?: string;
  /** The pauses before each further try. */
  retryMs?: number[];
  /** Files and folders that the backend keeps of it. They go once the sandbox has. */
  leftovers?: string[];
}

/** A backend's answer to a request. */
export interface BackendPlan {
  mounts: Mount[];
  allow: string[];
  /** The guest's scratch folders, which are made first, and freed as soon as it has gone. */
  folders: string[];
  /** Text by path, written before `create`. */
  files: Record<string, string>;
  /** Where each file that cannot be mounted is copied to, by its own path. */
  copies: Record<string, string>;
  /** Variables of every step, on top of the few that are inherited. */
  env: Record<string, string>;
  create: Step[];
  /** Put before a command to run it in the sandbox. */
  enter: string[];
  remove?: Removal;
  /** The folder in which the backend keeps this sandbox's own key. */
  secretStore?: string;
  /** These two are as in the gate's plan. */
  direct?: string[];
  alsoOpen?: string[];
  /** The backend's own data, which only its driver reads. */
  own?: unknown;
  /** Mounts are as fast as the host's own disk. */
  hasFastMounts?: boolean;
  /** The guest has root, and can take its own mounts away. */
  canUnmount?: boolean;
  /** Each job can mount more, at any path. */
  takesBinds?: boolean;
  /** What every job in this sandbox starts from. */
  guest: {
    node: string;
    env: Record<string, string>;
    links: GuestLink[];
    forwards: Forward[];
    path?: string[];
    homeFiles?: HomeFile[];
    pnpmStore?: string;
    resolverFile?: string;
    channel?: GateAddress;
    closed?: ClosedPort[];
    /** Set where the guest itself has to put its git directory in place. Its root could undo that. */
    git?: GitMounts;
  };
}

/** Everything needed to create, use and remove one sandbox. It is plain data without secrets, and is kept in the lease. */
export interface Plan extends BackendPlan {
  /** A sandbox whose plan has another can be listed and removed, but not entered. */
  format: typeof PLAN_FORMAT;
  name: string;
  backend: string;
  runDir: string;
  /** Folders that must exist for the mounts, and stay afterwards. */
  keptFolders: string[];
  /** Variables of every job. */
  jobEnv: Record<string, string>;
  guard?: WritableFolders;
  /** What `--hide` keeps from every job. */
  hide?: { worktree: string; globs: string[] };
  gate: GatePlan;
  /** How long a job may take to start. */
  startTimeoutMs: number;
}

export const PLAN_FORMAT = 2;

/** Where nothing is created, a sandbox is only folders, and exists only while a job runs in it. */
export function isCreatedAhead({ create }: BackendPlan): boolean {
  return create.length > 0;
}

/** The secrets that a plan names, whether for the gate or for the backend. */
export function secretsIn({ gate, create }: Plan): Secret[] {
  return [
    ...(gate.secrets ?? []),
    ...(gate.usai ? [gate.usai.key] : []),
    ...create.flatMap(({ stdin }) => stdin ?? []),
  ];
}
