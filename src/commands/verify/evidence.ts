import type { Failure } from '../../base/failure.ts';
import type { HostPort } from '../../net/hosts.ts';
import type { ProbeReport } from './probe/order.ts';

/** What both kinds of run are given. */
export interface Trial {
  scratch: string;
  /** Filled in as the run goes, so that what was seen before an error still counts. */
  evidence: Evidence;
  /** Resolves on a signal. */
  interrupted: Promise<unknown>;
  /** The operator's choice of a host that must be out of reach. */
  deniedHost?: HostPort;
}

/** A yes or no, with what was seen. */
export interface Finding {
  ok: boolean;
  observed: string;
}

/** The sandbox as the host saw it while the probe was inside. */
export interface LiveSandbox {
  name: string;
  mounts: string[];
  allow: string[];
  exists: Finding;
  secret: Finding;
}

/** All that one run observed. What is missing did not happen. */
export interface Evidence {
  backend?: string;
  /** Which parts were not the real thing. */
  standIns: string[];
  /** Why the run could not start, or could not get past stage 1. */
  blocked?: Failure;
  spawned?: Finding;
  /** What the launcher or the daemon said, if the probe never reported. */
  trouble?: string;
  worktree?: string;
  live?: LiveSandbox;
  connected?: Finding;
  report?: ProbeReport;
  /** Connections that arrived at the servers which the guest must not reach. */
  tripped?: { otherPort: number; deniedHost: number };
  /** The branch's newest commit, as the host's git reads it. */
  hostCommit?: { id: string; subject: string; expected: string; damage: string[] };
  /** Why the host itself cannot reach the host that is not allowed, if it cannot. */
  deniedHostIsDown?: string;
  /** The agent's tool, if it is one that does not use USAi. */
  toolWithoutUsai?: string;
  /** Why USAi was not tried. */
  noKey?: Failure;
  /** Whether the endpoint got the key. Known only for the stand-in. */
  upstreamSawKey?: boolean;
  gone?: Finding;
}
