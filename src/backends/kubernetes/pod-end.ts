import { setTimeout as sleep } from 'node:timers/promises';
import type { Failure } from '../../base/failure.ts';
import { ask, type Cluster } from './cluster.ts';
import { CONTAINER } from './manifest.ts';
import { deleted, outOfMemory, POD_LINE, readPod, selectorOf, troubleOf } from './pod-status.ts';

/** A node takes a moment to report a container's end. */
const REPORT_MS = 4000;
/** Of cgroups version 2, and of version 1. */
const OOM_COUNTS = ['/sys/fs/cgroup/memory.events', '/sys/fs/cgroup/memory/memory.oom_control'];

/** What the cluster did to a sandbox's pod, if anything. */
export async function explainPodEnd(cluster: Cluster, name: string): Promise<Failure | undefined> {
  for (const deadline = Date.now() + REPORT_MS; Date.now() < deadline; await sleep(300)) {
    const listed = await ask(
      cluster,
      'get',
      'pods',
      selectorOf(name),
      `--output=jsonpath={range .items[*]}${POD_LINE}{end}`,
    );
    if (listed.code !== 0) return undefined;
    const pod = readPod(listed.stdout);
    const trouble = pod ? troubleOf(pod) : deleted();
    if (!pod || trouble) return trouble;
    // The kernel may have killed one process and left the pod, of which the cluster knows nothing.
    const counts = await ask(cluster, 'exec', pod.name, `--container=${CONTAINER}`, '--', 'cat', ...OOM_COUNTS);
    const kills = /^oom_kill (\d+)/m.exec(counts.stdout)?.[1];
    if (kills !== undefined) return kills === '0' ? undefined : outOfMemory();
  }
  return undefined;
}
