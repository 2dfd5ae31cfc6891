import type { HostPort } from '../../net/hosts.ts';
import type { Route } from '../../protocol/job.ts';
import type { Settings } from '../../settings/settings.ts';
import type { KitCommand } from './kit.ts';

export interface FlavourRequest {
  name: string;
  runDir: string;
  /** An empty, writable mount. */
  scratch: string;
  /** Ports on the host's loopback. */
  hostPorts: number[];
  allow: HostPort[];
}

export interface FlavourPlan {
  kitAllow: string[];
  kitCommands: KitCommand[];
  /** What the backend keeps of a sandbox after its removal. */
  leftovers: string[];
  /** Rules that are given to acq in another way than by the kit. */
  otherAllow: string[];
  files: Record<string, string>;
  env: Record<string, string>;
  createFlags: string[];
}

/** What differs between acq's two backends. */
export interface Flavour {
  /** Whether an unattended caller can give one sandbox its own key. */
  takesKeyFile: boolean;
  /** Whether it makes a sandbox that has no USAi key. */
  worksWithoutKey: boolean;
  /** Whether each sandbox gets all of acq's global secrets, whatever we ask. */
  bindsEverySecret: boolean;
  /** As in the plan. */
  carriesShellStdio: boolean;
  /** How the guest reaches the host's loopback. */
  routes: Route[];
  /** Those, and any other that a guest might try. */
  everyRoute: Route[];
  /** The words between `acq` and the guest's command. */
  enter(name: string): string[];
  plan(request: FlavourRequest): FlavourPlan;
}

export interface FlavourContext {
  settings: Settings;
  /** The variables of those of acq's secrets that the sandbox may have. */
  secrets: string[];
  tierHosts: string;
}
