import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Exit, errorText, Failure } from '../../base/failure.ts';
import { MIB } from '../../base/files.ts';
import { tryLstat } from '../../base/paths.ts';
import { lastWords, run } from '../../base/spawn.ts';
import type { Removal } from '../../model/plan.ts';
import { quickStep } from '../../model/step.ts';
import type { Settings } from '../../settings/settings.ts';
import { CGROUP_ROOT, type CgroupPlace, type Controller, type Hierarchy, SYSTEMD_MANAGER } from './cgroup-place.ts';

/* A sandbox with limits has one cgroup, which all its jobs share. */

/** Threads count too. */
export const MOST_PROCESSES = 4096;
const PERIOD_US = 100_000;

export interface CgroupPlan extends CgroupPlace {
  memoryBytes?: number;
  cpus?: number;
}

export function planCgroup(place: CgroupPlace, { memory, cpus }: Settings): CgroupPlan {
  const mebibytes = memory ? Number.parseFloat(memory) * (/g$/i.test(memory) ? 1024 : 1) : undefined;
  return { ...place, memoryBytes: mebibytes && Math.floor(mebibytes * MIB), cpus: cpus ? Number(cpus) : undefined };
}

/** To systemd, each dash in a slice's name is one more level. */
function cgroupName({ manager }: CgroupPlan, sandbox: string): string {
  return manager ? `${sandbox.replaceAll('-', '_')}.slice` : sandbox;
}

/** The sandbox's cgroup in each hierarchy. */
export function cgroupsOf(cgroup: CgroupPlan | undefined, sandbox: string): (Hierarchy & { folder: string })[] {
  return cgroup?.hierarchies.map((each) => ({ ...each, folder: join(each.parent, cgroupName(cgroup, sandbox)) })) ?? [];
}

/** In the order of writing. A guest that could swap would stall the host, where it should be killed. */
function limitFiles({ memoryBytes, cpus = 0 }: CgroupPlan, root: string): Record<Controller, Record<string, unknown>> {
  const [pids, quota] = [{ 'pids.max': MOST_PROCESSES }, cpus * PERIOD_US];
  if (root === CGROUP_ROOT)
    return {
      pids,
      memory: { 'memory.max': memoryBytes, 'memory.swap.max': 0 },
      cpu: { 'cpu.max': `${quota} ${PERIOD_US}` },
    };
  return {
    pids,
    memory: { 'memory.limit_in_bytes': memoryBytes, 'memory.memsw.limit_in_bytes': memoryBytes },
    cpu: { 'cpu.cfs_period_us': PERIOD_US, 'cpu.cfs_quota_us': quota },
  };
}

function makeFolders(cgroup: CgroupPlan, sandbox: string): void {
  for (const { root, parent, folder, controllers } of cgroupsOf(cgroup, sandbox)) {
    if (root === CGROUP_ROOT)
      writeFileSync(join(parent, 'cgroup.subtree_control'), controllers.map((name) => `+${name}`).join(' '));
    mkdirSync(folder);
    for (const [name, value] of controllers.flatMap((each) => Object.entries(limitFiles(cgroup, root)[each]))) {
      // A kernel that does not count swap has no file for it.
      if (!/swap|memsw/.test(name) || tryLstat(join(folder, name))) writeFileSync(join(folder, name), String(value));
    }
  }
}

/** Unlike a scope, a slice outlasts its processes, and so does its count of kills. */
async function makeSlice(cgroup: CgroupPlan, sandbox: string, { scope, env }: NonNullable<CgroupPlan['manager']>) {
  const { memoryBytes, cpus } = cgroup;
  const limits = Object.entries({
    TasksMax: MOST_PROCESSES,
    ...(memoryBytes !== undefined && { MemoryMax: memoryBytes, MemorySwapMax: 0 }),
    ...(cpus && { CPUQuotaPerSecUSec: cpus * 1_000_000 }),
  });
  const properties = [String(limits.length), ...limits.flatMap(([name, value]) => [name, 't', String(value)])];
  const call = ['StartTransientUnit', 'ssa(sv)a(sa(sv))', cgroupName(cgroup, sandbox), 'fail', ...properties, '0'];
  const result = await run(['busctl', scope, 'call', ...SYSTEMD_MANAGER, ...call], { env, timeoutMs: 30_000 });
  if (result.code !== 0) throw new Error(lastWords(result));
}

export async function makeCgroup(cgroup: CgroupPlan | undefined, sandbox: string): Promise<void> {
  try {
    if (cgroup?.manager) await makeSlice(cgroup, sandbox, cgroup.manager);
    else if (cgroup) makeFolders(cgroup, sandbox);
  } catch (error) {
    const what = `the sandbox's cgroup could not be made: ${errorText(error)}.`;
    throw new Failure(Exit.setup, what, 'Check --memory and --cpus against the limits that Agor itself runs under.');
  }
}

/** The kernel kills the process with the highest score first, and children inherit this part of it. */
const ENTER = `echo 1000 >/proc/self/oom_score_adj
while [ "$1" != -- ]; do echo $$ >"$1/cgroup.procs" || exit; shift; done; shift; exec "$@"`;

/** What to put before a jail, so that it is in the sandbox's cgroup and is killed for memory before the daemon. */
export function underLimits(cgroup: CgroupPlan | undefined, sandbox: string): string[] {
  const shell = (folders: string[]) => ['/bin/sh', '-c', ENTER, 'agor-sandbox', ...folders, '--'];
  if (!cgroup?.manager) return shell(cgroupsOf(cgroup, sandbox).map(({ folder }) => folder));
  const { scope, env } = cgroup.manager;
  // Without Delegate, systemd stops the whole scope when one process is killed for memory.
  const options = [
    '--scope',
    '--quiet',
    '--collect',
    '--property=Delegate=yes',
    `--slice=${cgroupName(cgroup, sandbox)}`,
  ];
  const variables = Object.entries(env).map((entry) => entry.join('='));
  return ['/usr/bin/env', ...variables, 'systemd-run', scope, ...options, '/usr/bin/env', '-i', ...shell([])];
}

export function cgroupRemoval(cgroup: CgroupPlan, sandbox: string, settings: Settings): Removal {
  const name = cgroupName(cgroup, sandbox);
  const folders = cgroupsOf(cgroup, sandbox).map(({ folder }) => folder);
  const remove = cgroup.manager ? ['systemctl', cgroup.manager.scope, 'stop', name] : ['rmdir', ...folders];
  const list = ['/bin/sh', '-c', 'for each; do [ ! -d "$each" ] || echo "$0"; done', sandbox, ...folders];
  return {
    steps: [quickStep('removing the cgroup', remove, settings)],
    list: quickStep('the list of cgroups', list, settings),
    // A killed jail's last processes take a moment to leave.
    retryMs: [20, 100, 300, 1000, 2000],
  };
}
