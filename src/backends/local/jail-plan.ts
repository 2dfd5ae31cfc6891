import type { BackendPlan } from '../../sandbox/plan.ts';

/** The local backend's own part of a plan. */
export interface JailPlan {
  programs: { bwrap: string; nsenter?: string };
  /** Private files that lie among the system's. */
  hidden: string[];
  /** Mounted as /tmp. */
  tmp: string;
  /** The one host whose TLS is opened to put in the key. */
  usaiHost?: string;
  usaiPort?: number;
}

export function jailOf({ jail }: BackendPlan): JailPlan {
  return jail as JailPlan;
}
