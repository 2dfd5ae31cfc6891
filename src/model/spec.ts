import type { HostPort } from '../net/hosts.ts';
import type { GuestLink, HomeFile } from '../protocol/job.ts';
import type { ToolAuthority } from './rules.ts';
import type { Secret } from './secrets.ts';

/** What is wanted of a sandbox. Each feature returns a part, and `combine` merges them. */
export interface Spec {
  /** At real paths. */
  mounts?: Mount[];
  /** The workspace, and every mount of the operator's, is read-only. */
  readOnly?: boolean;
  /** It is a branch's app: the files can be changed, and git only read. */
  isApp?: boolean;
  links?: GuestLink[];
  /** Variables, folders for PATH and files of every job. */
  env?: Record<string, string>;
  bins?: string[];
  homeFiles?: HomeFile[];
  pnpmStore?: string;
  endpoints?: Endpoint[];
  allow?: HostPort[];
  /** The hosts that a person may open when they are first dialled, as HOST[:PORT] or `*`. */
  ask?: string[];
  /** The daemon's addresses, as HOST:PORT, which no rule may open. */
  closed?: string[];
  /** What the gate puts in for every job. Their hosts are open, even those that are this host. */
  secrets?: Secret[];
  authorities?: ToolAuthority[];
  /** The APIs that USAi stands in for. */
  vendors?: string[];
  /** Programs and files that the host runs or obeys, which no writable mount may hold. */
  trusted?: LabelledPaths;
  /** Files that no mount may hold. */
  unseen?: LabelledPaths;
}

function merge(earlier: unknown, later: unknown): unknown {
  if (Array.isArray(earlier) && Array.isArray(later)) return [...earlier, ...later];
  if (typeof earlier === 'object' && typeof later === 'object') return combine(earlier ?? {}, later ?? {});
  return later ?? earlier;
}

/** Lists are joined, tables are merged, and of any other value the last one counts. */
export function combine<T extends object>(...parts: (T | undefined)[]): T {
  const all = new Map<string, unknown>();
  for (const [key, value] of parts.flatMap((part) => Object.entries(part ?? {})))
    all.set(key, merge(all.get(key), value));
  return Object.fromEntries(all) as T;
}

export interface Mount {
  path: string;
  /** The host's path, if it is another. */
  source?: string;
  readOnly: boolean;
  /** It is the guest's home, in place of one that goes with the sandbox. */
  isHome?: boolean;
}

/** A server that the guest must be able to dial at this very address, such as the daemon. */
export interface Endpoint {
  host: string;
  port: number;
  /** The gate decides it and logs it, on every backend. */
  viaGate?: boolean;
  /** If set, the job fails unless it answers. */
  probe?: 'http' | 'https';
}

/** Paths with the words that a refusal uses for them. */
export type LabelledPaths = [description: string, path: string | undefined][];
