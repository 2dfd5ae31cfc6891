import { constants } from 'node:fs';
import { dirname, join } from 'node:path';
import { Exit, Failure } from '../../base/failure.ts';
import { readText } from '../../base/files.ts';
import { canUse, tryLstat, which } from '../../base/paths.ts';
import { run } from '../../base/spawn.ts';
import type { Settings } from '../../settings/settings.ts';

export const CGROUP_ROOT = '/sys/fs/cgroup';

export type Controller = 'pids' | 'memory' | 'cpu';

/** One hierarchy. Version 2 has one for all controllers, and version 1 has one for each. */
export interface Hierarchy {
  root: string;
  /** The cgroup in which sandboxes get theirs. */
  parent: string;
  controllers: Controller[];
}

/** Where this process can have a cgroup made. */
export interface CgroupPlace {
  hierarchies: Hierarchy[];
  /** Set if systemd makes it. */
  manager?: { scope: '--user' | '--system'; env: Record<string, string> };
}

/** This process's cgroup for that controller. A path with `..` lies outside its sight. */
export function ownCgroup(controller: Controller): { root: string; folder: string } | undefined {
  const lines = [...(readText('/proc/self/cgroup') ?? '').matchAll(/^\d+:([^:]*):(\/(?!\.\.).*)$/gm)];
  const [, kinds = '', path] =
    lines.find(([, names = '']) => names.split(',').includes(controller)) ?? lines.find(([, names]) => !names) ?? [];
  const root = join(CGROUP_ROOT, kinds);
  return path === undefined ? undefined : { root, folder: join(root, path.slice(1)) };
}

function lists(folder: string, file: string, controllers: Controller[]): boolean {
  const words = readText(join(folder, file))?.split(/\s+/) ?? [];
  return controllers.every((controller) => words.includes(controller));
}

function isOurs(folder: string): boolean {
  return canUse(folder, constants.W_OK) && canUse(join(folder, 'cgroup.procs'), constants.W_OK);
}

/** In version 2 only the root, which has no type, can have both processes and children with limits. Slices are systemd's. */
function canHoldLimits(folder: string, controllers: Controller[]): boolean {
  if (folder.endsWith('.slice') || !isOurs(folder) || !lists(folder, 'cgroup.controllers', controllers)) return false;
  return !tryLstat(join(folder, 'cgroup.type')) || readText(join(folder, 'cgroup.procs')) === '';
}

function findDelegated(controllers: Controller[]): CgroupPlace | undefined {
  const hierarchies: Hierarchy[] = [];
  for (const controller of controllers) {
    const own = ownCgroup(controller);
    if (!own) return undefined;
    const { root, folder } = own;
    if (root === CGROUP_ROOT) {
      const parent = [folder, dirname(folder)].find((each) => canHoldLimits(each, controllers));
      return parent === undefined ? undefined : { hierarchies: [{ root, parent, controllers }] };
    }
    if (!isOurs(folder)) return undefined;
    hierarchies.push({ root, parent: folder, controllers: [controller] });
  }
  return { hierarchies };
}

async function findManager(controllers: Controller[]): Promise<CgroupPlace | undefined> {
  if (!['systemctl', 'systemd-run', 'busctl'].every((name) => which(name))) return undefined;
  const uid = process.getuid?.();
  // New Agor passes a launcher almost no environment.
  const env = { PATH: process.env.PATH ?? '', XDG_RUNTIME_DIR: process.env.XDG_RUNTIME_DIR || `/run/user/${uid}` };
  const scope = uid === 0 ? '--system' : '--user';
  const ask = ['busctl', scope, 'get-property', ...SYSTEMD_MANAGER, 'ControlGroup'];
  const path = /^s "(.*)"$/m.exec((await run(ask, { env, timeoutMs: 10_000 })).stdout)?.[1];
  const parent = join(CGROUP_ROOT, path ?? '');
  if (path === undefined || !lists(parent, 'cgroup.controllers', controllers)) return undefined;
  return { hierarchies: [{ root: CGROUP_ROOT, parent, controllers }], manager: { scope, env } };
}

export const SYSTEMD_MANAGER = [
  'org.freedesktop.systemd1',
  '/org/freedesktop/systemd1',
  'org.freedesktop.systemd1.Manager',
];

/** Undefined if no limit is set. */
export async function findCgroupPlace({ memory, cpus }: Settings): Promise<CgroupPlace | Failure | undefined> {
  if (!memory && !cpus) return undefined;
  const controllers: Controller[] = ['pids'];
  if (memory) controllers.push('memory');
  if (cpus) controllers.push('cpu');
  const place = findDelegated(controllers) ?? (await findManager(controllers));
  if (place) return place;
  const flags = [memory && '--memory', cpus && '--cpus'].filter(Boolean).join(' and ');
  return new Failure(
    Exit.setup,
    `${flags} cannot hold on the local backend, because this user can make no cgroup with the controllers ${controllers.join(', ')}.`,
    `With systemd, install dbus-user-session and run "sudo loginctl enable-linger ${process.getuid?.()}". docs/guides/agor.md#limit-memory-and-processors has other ways. Or drop ${flags}.`,
  );
}
