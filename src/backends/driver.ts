import type { Check } from '../base/check.ts';
import type { Failure } from '../base/failure.ts';
import type { Say } from '../base/output.ts';
import type { BackendPlan, Bind, Removal, SandboxPlan, SandboxRequest } from '../model/plan.ts';
import type { Job, Route } from '../protocol/job.ts';
import type { Settings } from '../settings/settings.ts';

/** One command for a sandbox that exists. */
export interface JobRequest {
  stateDir: string;
  argv: string[];
  /** What this job mounts besides the plan. */
  binds: Bind[];
  /** The authorities that this job trusts besides the host's, as PEM. The guest launcher names them in variables. */
  trust: string;
  /** It lasts as long as the sandbox. The jobs that come later share its network. */
  isMain: boolean;
}

/** The program that the host starts for a job. */
export interface JobCall {
  argv: string[];
  /** Open files, for its descriptors 4, 6 and 7. The caller closes them. */
  files?: number[];
  onStart?(pid: number): void;
}

/** What a backend does with a plan. It needs no settings, since the process may not be the one that made the sandbox. */
export interface Driver {
  /** Looks at this host. */
  open(settings: Settings, usesUsai: boolean): Promise<Backend>;
  /** Each job is a sandbox of its own, which ends with its program. Others share only its files and its network. */
  isOnePerJob: boolean;
  /** How the guest launcher reaches the gate: by a job's descriptor 5, by its stdio, or by dialling a port of the host. */
  channel: 'descriptor' | 'stdio' | 'port';
  /** Whether this command's stdio and status must travel in the channel, because the backend would not keep them. */
  carriesStdio?(job: Job, plan: SandboxPlan): boolean;
  /** The backend opens some hosts itself, past the gate. */
  hasOwnWays?: boolean;
  /** The variables that its programs need, besides those that every backend inherits. */
  variables?: RegExp;
  /** What the user is told at each launch. */
  caveat?: string;
  /** Mounts are as fast as the host's own disk. */
  hasFastMounts: boolean;
  /** What messages call the program of a job. */
  jobStep: string;
  /** Settings that name outright what this shell's PATH or variables lead to, for Agor's template. */
  pinnedFlags?(settings: Settings): string[];
  /** Waits until the new sandbox can be used, and throws if it must not be. It runs in the sandbox's owner. */
  checkCreated?(plan: SandboxPlan, say: Say, lastWordsOfCreate: string): unknown;
  /** A folder whose contents can be mounted, where the temp folder's cannot. */
  scratchParent?(settings: Settings): string;
  /** The sandboxes that carry this state folder's mark, whether or not they have a lease, and the way to remove each. */
  listMarked?(settings: Settings): Promise<{ name: string; remove: Removal; env: Record<string, string> }[]>;
  callFor(plan: SandboxPlan, job: JobRequest): Promise<JobCall>;
  /** For a spare: the program that opens the way in now, for the main job's call to join. */
  callAhead?(plan: SandboxPlan): string[];
  /** USAi's address, if it is the gate that puts in this sandbox's key. */
  usaiAddress(plan: SandboxPlan): string | undefined;
  /** The authorities that the host trusts, and that the backend does not give its guests. */
  missingAuthorities?(): string[];
  /** Why a job ended before the guest launcher ran. `what` says that it did, with its last words. */
  explainFailedStart(plan: SandboxPlan, what: string): Promise<Failure>;
  /** Why a command was killed, or was cut off with no status, if the sandbox is the cause. */
  explainEnd?(plan: SandboxPlan): Promise<Failure | undefined>;
}

/** A backend, with what it found out about this host. */
export interface Backend {
  name: string;
  driver: Driver;
  /** What is missing. The first stops a real run, and a dry run prints them all. */
  problems: Failure[];
  /** The one among them that is about the USAi key. */
  keyProblem?: Failure;
  /** What a dry run and `doctor` should point out. */
  notes: string[];
  /** The USAi key, if the launcher itself handles it. */
  key?: string;
  /** Asks for the key in the backend's own store, if it would make no sandbox without that. */
  findMissingKey(): Promise<Failure | undefined>;
  /** Asks whether the backend would give the sandbox secrets of its own that nobody has named. */
  findUnnamedSecrets?(): Promise<Failure | undefined>;
  /** Whether an unattended caller can give one sandbox its own key. */
  takesKeyFile: boolean;
  /** The backend's own program, which no sandbox may change. */
  program?: string;
  /** Its logins, which no sandbox may see. */
  logins?: string[];
  /** Whether other worktrees' records are beyond the guest, even one with root. */
  hidesFolders: boolean;
  /** Whether acq's kits set up OpenCode for USAi in the guest. */
  configuresOpenCode: boolean;
  /** Every way in which a guest might reach a port of the host, for `verify` to try. */
  hostRoutes: Route[];
  /** Its part of `doctor`. */
  checkHost(): Promise<Check[]>;
  plan(request: SandboxRequest): BackendPlan;
}
