import { join } from 'node:path';
import { MIB, readText } from '../../base/files.ts';
import { type CgroupPlan, cgroupsOf } from './cgroup.ts';
import { ownCgroup } from './cgroup-place.ts';

/** The files are of version 2, and of version 1. */
function killsIn(folder: string | undefined): number {
  const texts = folder ? ['memory.events', 'memory.oom_control'].map((name) => readText(join(folder, name))) : [];
  return Number(/^oom_kill (\d+)/m.exec(texts.join('\n'))?.[1] ?? 0);
}

/** Returns a function that says whether the kernel has killed for memory since now. With no limit, guests count together. */
export function watchMemoryKills(cgroup: CgroupPlan | undefined, sandbox: string): () => string | undefined {
  const limited = cgroupsOf(cgroup, sandbox).find(({ controllers }) => controllers.includes('memory'));
  const folder = (limited ?? ownCgroup('memory'))?.folder;
  const before = killsIn(folder);
  return () => {
    const count = killsIn(folder) - before;
    if (count <= 0) return undefined;
    const killed = `the kernel killed ${count === 1 ? 'a process' : `${count} processes`}`;
    const limit = Math.round((cgroup?.memoryBytes ?? 0) / MIB);
    return limited
      ? `the sandbox ran out of memory at its limit of ${limit} MiB, and ${killed} in it. Raise --memory, or run less at once.`
      : `the host ran out of memory, and ${killed}, in this sandbox or beside it. Give each sandbox a limit with --memory.`;
  };
}
