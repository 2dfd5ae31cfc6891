import { openSync, unlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Plan } from '../../model/plan.ts';
import { CHANNEL_VARIABLE } from '../../protocol/job.ts';
import type { JobRequest, Transport } from '../driver.ts';
import { cgroupsOf, underLimits } from './cgroup.ts';
import { callFilter } from './closed-calls.ts';
import { mountOptions } from './jail-mounts.ts';
import { jailOf, NAMESPACES, ownFolders, WITHOUT_PRIVILEGE } from './jail-plan.ts';
import { watchMemoryKills } from './memory-kills.ts';
import { joinNetwork, makeNetwork } from './shared-network.ts';
import { systemOptions } from './system.ts';
import { systemFileOptions } from './system-files.ts';
import { guestUser, handOver } from './user.ts';

type JailCall = Pick<Transport, 'argv' | 'files' | 'onStart' | 'afterword'>;

/** The jail's first process keeps its arguments for life, and `pgrep -f` must not find the command's words there. */
const ARGUMENTS_FILE = '/.agor-sandbox-arguments';

/** Bubblewrap can read it at once, where a pipe would have it wait until this process is idle. */
function namelessFile(folder: string, content: string | Uint8Array): number {
  const path = join(folder, 'for-bubblewrap');
  writeFileSync(path, content);
  const descriptor = openSync(path, 'r');
  unlinkSync(path);
  return descriptor;
}

/** The bubblewrap call for one job, made under its lease's lock. Its options go by a file, out of sight of `ps`. */
export async function jailCall(plan: Plan, job: JobRequest): Promise<JailCall> {
  const jail = jailOf(plan);
  const { bwrap, nsenter } = jail.programs;
  const made = nsenter && job.isMain ? makeNetwork(plan) : undefined;
  const prefix = made?.prefix ?? (nsenter ? joinNetwork(nsenter, plan.runDir) : undefined);
  const user = guestUser(plan);
  const home = plan.mounts.find(({ isHome }) => isHome)?.path ?? ownFolders(plan.runDir).home;
  const mounts = [...plan.mounts, { path: plan.guest.env.HOME ?? home, source: home, readOnly: false }, ...job.binds];
  const env = { ...plan.guest.env, [CHANNEL_VARIABLE]: '5' };
  const options = [
    ...NAMESPACES.filter((option) => !prefix || option !== '--unshare-net'),
    ...['--new-session', '--die-with-parent', '--clearenv', '--chdir', '/', '--seccomp', '6'],
    ...Object.entries(env).flatMap((entry) => ['--setenv', ...entry]),
    ...systemOptions(cgroupsOf(jail.cgroup, plan.name)),
    ...systemFileOptions(plan, user, job.trust),
    ...['--perms', '0444', '--file', '7', ARGUMENTS_FILE],
    ...mountOptions(mounts, jail.hidden, plan.runDir),
  ];
  const [node = '', launcher = '', ...args] = job.argv;
  const call = (more: string[], before: string[] = []): JailCall => ({
    argv: [
      ...underLimits(jail.cgroup, plan.name),
      ...(prefix ?? []),
      bwrap,
      '--args',
      '4',
      '--',
      ...before,
      node,
      launcher,
      '--ahead',
      ARGUMENTS_FILE,
    ],
    onStart: made?.onStart,
    afterword: watchMemoryKills(jail.cgroup, plan.name),
    files: [[...options, ...more].map((word) => `${word}\0`).join(''), callFilter(user), JSON.stringify(args)].map(
      (content) => namelessFile(plan.runDir, content),
    ),
  });
  const [uid, gid] = [String(user.uid), String(user.gid)];
  if (!user.isAnother) return call([...WITHOUT_PRIVILEGE, '--uid', uid, '--gid', gid]);

  // Only root can reach what is to be mounted, so root builds the jail and a second call closes it as that user.
  await handOver(mounts, job.stateDir, plan.runDir, user);
  const asUser = ['setpriv', '--reuid', uid, '--regid', gid, '--clear-groups'];
  const links = plan.guest.links.flatMap(({ path, target }) =>
    path.startsWith('/') ? ['--symlink', target, path] : [],
  );
  return call(
    ['--ro-bind', bwrap, '/run/bwrap', ...links],
    [...asUser, '/run/bwrap', ...WITHOUT_PRIVILEGE, '--dev-bind', '/', '/', '--'],
  );
}
