import { guestLauncher, jobFile } from '../model/layout.ts';
import type { Plan } from '../model/plan.ts';
import type { Job } from '../protocol/job.ts';

/** One command in a sandbox, as plain data without secrets. */
export interface JobPlan {
  file: string;
  job: Job;
  /** On acq the whole call. On the local backend, the command line inside the jail. */
  argv: string[];
}

/** What a caller can ask of the guest launcher. */
export type GuestPart = Partial<Omit<Job, 'forwards'>>;

/** `id` must be unique among this sandbox's jobs. */
export function planJob(sandbox: Plan, id: string, command: string[], own: GuestPart): JobPlan {
  const { node, links, forwards, pnpmStore, resolverFile, git, path = [], homeFiles = [] } = sandbox.guest;
  const file = jobFile(sandbox.runDir, id);
  return {
    file,
    job: {
      sidecars: [],
      ...own,
      env: { ...sandbox.jobEnv, ...own.env },
      links: [...links, ...(own.links ?? [])],
      path: [...(own.path ?? []), ...path],
      homeFiles: [...homeFiles, ...(own.homeFiles ?? [])],
      pnpmStore,
      resolverFile,
      git,
      forwards,
    },
    argv: [...sandbox.enter, node, guestLauncher(sandbox.runDir), file, '--', ...command],
  };
}
