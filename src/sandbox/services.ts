import type { RequestListener } from 'node:http';
import type { Log } from '../base/log.ts';
import type { LeaseHandle } from '../lease/handle.ts';
import type { Endpoint, Mount, Spec } from '../model/spec.ts';

/** What host services add to one sandbox. */
export interface Attachment {
  endpoints: Endpoint[];
  /** Folders, at real paths. */
  mounts: Mount[];
  env: Record<string, string>;
  /** Variables that must be in no plan, job file or argv. */
  secrets: Record<string, string>;
  /** Instructions for the agent. */
  context: string;
  /** Answers the guest's calls, once the services have started. */
  gateway?: RequestListener;
}

export interface AttachmentRequest {
  name: string;
  runDir: string;
  /** The gate's port on the host's loopback. */
  port: number;
  /** The real path of the directory that the sandbox works in. */
  worktree?: string;
}

/** There is one only when the settings name a service. */
export interface HostServices {
  /** Checks the settings and says what `start` would add. It starts and writes nothing. */
  preview(request: AttachmentRequest): Attachment;
  /** Files that the services obey or run, which no writable mount may hold, and files that no mount may hold. */
  sensitive: Pick<Spec, 'trusted' | 'unseen'>;
  /** Starts the services in this lease's process groups, and returns once all are healthy. */
  start(lease: LeaseHandle, request: AttachmentRequest, log: Log): Promise<Attachment>;
}
