import type { Check } from '../base/check.ts';
import type { Failure } from '../base/failure.ts';
import type { Say } from '../base/output.ts';
import type { BackendPlan, Plan, Removal, SandboxRequest } from '../model/plan.ts';
import type { Mount, Spec } from '../model/spec.ts';
import type { Route } from '../protocol/job.ts';
import type { Settings } from '../settings/settings.ts';

/** One command for a sandbox that exists. */
export interface JobRequest {
  stateDir: string;
  /** The plan's `enter`, then the guest launcher's command line. */
  argv: string[];
  /** The variables of the backend's programs. */
  env: NodeJS.ProcessEnv;
  /** What this job mounts besides the plan. */
  binds: Mount[];
  /** The authorities that this job trusts besides the host's, as PEM. The guest launcher names them in variables. */
  trust: string;
  /** It lasts as long as the sandbox. The jobs that come later share its network. */
  isMain: boolean;
  /** A shell started it, so it expects real pipes or a terminal. */
  isFromShell: boolean;
}

/** The program that the host starts for a job. Unless the plan names a port for the channel, that is its descriptor 5. */
export interface Transport {
  /** What messages call it. */
  step: string;
  argv: string[];
  env: NodeJS.ProcessEnv;
  /** Open files, for its descriptors 4, 6 and 7. The caller closes them. */
  files?: number[];
  onStart?(pid: number): void;
  /** What the user should hear once the job has ended, such as a kill for memory. */
  afterword?(): string | undefined;
  /** The command's stdio and status travel in the channel, because this program would not keep them. */
  carriesStdio?: boolean;
  /** The job's processes are its descendants, and end with it. */
  holdsJob?: boolean;
}

/** What a backend does with a plan. It needs no settings, since the process may not be the one that made the sandbox. */
export interface Driver {
  /** Looks at this host. */
  open(settings: Settings, usesUsai: boolean): Promise<Backend>;
  /** Waits until the new sandbox can be used, and throws if it must not be. It runs in the sandbox's owner. */
  checkCreated?(plan: Plan, say: Say, lastWordsOfCreate: string): unknown;
  /** Called under the lease's lock. For a spare it is called ahead, and again at the claim. */
  connect(plan: Plan, job: JobRequest): Promise<Transport>;
  /** The authorities that the host trusts, and that the backend does not give its guests. */
  missingAuthorities?(): string[];
  /** Why a job ended before the guest launcher ran. `what` says that it did, with its last words. */
  explainFailedStart(plan: Plan, what: string): Promise<Failure>;
  /** Why a command was killed, or was cut off with no status, if the sandbox is the cause. */
  explainEnd?(plan: Plan): Promise<Failure | undefined>;
  /** The sandboxes that carry this state directory's mark, whether or not they have a lease, and the way to remove each. */
  listMarked?(settings: Settings): Promise<{ name: string; remove: Removal; env: Record<string, string> }[]>;
  /** Settings that name outright what this shell's PATH or variables lead to, for Agor's template. */
  pinnedFlags?(settings: Settings): string[];
  /** A folder whose contents can be mounted, where the temp folder's cannot. */
  scratchParent?(settings: Settings): string;
  /** The variables that its programs need, besides those that every backend inherits. */
  variables?: RegExp;
  /** What the user is told at each launch. */
  caveat?: string;
}

/** A backend's own store of secrets. A backend that has one puts the USAi key in by itself, past the gate. */
export interface SecretStore {
  /** Whether an unattended caller can give one sandbox its own key. */
  takesKeyFile: boolean;
  /** Asks for the key, if the backend would make no sandbox without it. */
  findMissingKey(): Promise<Failure | undefined>;
  /** Asks whether the backend would give the sandbox secrets that nobody has named. */
  findUnnamed(): Promise<Failure | undefined>;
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
  /** The USAi key, if the launcher itself has read it. */
  key?: string;
  secretStore?: SecretStore;
  /** What it needs of every sandbox: its program unchanged, its logins unseen, and the key put in. */
  spec: Spec;
  /** Every way in which a guest might reach a port of the host, for `verify` to try. */
  hostRoutes: Route[];
  /** Its part of `doctor`. */
  checkHost(): Promise<Check[]>;
  plan(request: SandboxRequest): BackendPlan;
}
