import { join } from 'node:path';
import type { BackendPlan } from '../../model/plan.ts';
import type { CatchPrograms } from './catch-all.ts';
import type { CgroupPlan } from './cgroup.ts';

export const NAMESPACES = ['--unshare-pid', '--unshare-net', '--unshare-ipc', '--unshare-uts', '--unshare-cgroup-try'];
/** With no capability and no way to a new user namespace, a guest can shed no mount. */
export const WITHOUT_PRIVILEGE = ['--unshare-user', '--disable-userns', '--cap-drop', 'ALL'];

/** The local backend's own part of a plan. */
export interface JailPlan {
  programs: { bwrap: string; nsenter?: string; catcher?: CatchPrograms };
  /** Private files that lie among the system's. */
  hidden: string[];
  /** Set if the sandbox has limits. */
  cgroup?: CgroupPlan;
}

/** The folders on the host that become the guest's own. */
export function ownFolders(runDir: string) {
  const part = (name: string) => join(runDir, name);
  return { home: part('home'), tmp: part('tmp'), varTmp: part('var-tmp'), etc: part('etc') };
}

export function jailOf({ own }: BackendPlan): JailPlan {
  return own as JailPlan;
}
