import { createInterface } from 'node:readline';
import { Exit, Failure } from '../../base/failure.ts';
import { signal } from '../../base/processes.ts';
import { start } from '../../base/spawn.ts';
import { formatDuration, within } from '../../base/time.ts';
import { inheritedEnv } from '../../sandbox/host-env.ts';
import { ask, type Cluster, kubectl } from './cluster.ts';
import { isRunning, POD_LINE, type Pod, readPod, selectorOf, troubleOf, unschedulable } from './pod-status.ts';

/** Another pod may be just about to free its node. */
const SCHEDULING_MS = 5000;
const LOOK_MS = 2000;

/** Follows a sandbox's pod. `changed` resolves at its next change. */
async function watchPod(cluster: Cluster, name: string) {
  let wake = () => {};
  const watch = {
    pod: undefined as Pod | undefined,
    hasEnded: false,
    changed: () =>
      new Promise<void>((resolve) => {
        wake = resolve;
      }),
    stop: () => watch.hasEnded || signal(-child.pid, 'SIGKILL'),
  };
  const onLine = (line: string) => {
    watch.pod = readPod(line) ?? watch.pod;
    wake();
  };
  const child = await start(
    kubectl(cluster, 'get', 'pods', selectorOf(name), '--watch', `--output=jsonpath=${POD_LINE}`),
    {
      env: { ...inheritedEnv(), ...cluster.env },
      stdout: (input) => createInterface({ input }).on('line', onLine),
    },
  );
  void child.exited.then(() => Object.assign(watch, { hasEnded: true }));
  return watch;
}

/** The cluster's latest warning about an object. Empty if there is none, or if we may not list events. */
async function lastWarning(cluster: Cluster, name: string): Promise<string> {
  const fields = `--field-selector=involvedObject.name=${name},type=Warning`;
  const { stdout } = await ask(
    cluster,
    'get',
    'events',
    fields,
    '--output=jsonpath={range .items[*]}{.message}{"\\n"}{end}',
  );
  return stdout.trim().split('\n').at(-1)?.slice(0, 500) ?? '';
}

/** Waits until the Job's pod runs, and returns its name. It throws as soon as it is clear that it will not. */
export async function untilRunning(
  cluster: Cluster,
  name: string,
  limitMs: number,
  say: (message: string) => void,
): Promise<string> {
  const begun = Date.now();
  let watch = await watchPod(cluster, name);
  let [lookAt, warning] = [begun + LOOK_MS, ''];
  let unscheduledSince: number | undefined;
  try {
    while (Date.now() - begun < limitMs) {
      const { pod } = watch;
      if (pod && isRunning(pod)) return pod.name;
      const refusal = pod && unschedulable(pod);
      unscheduledSince = refusal && (unscheduledSince ?? Date.now());
      const trouble = Date.now() - (unscheduledSince ?? Date.now()) > SCHEDULING_MS ? refusal : pod && troubleOf(pod);
      if (trouble) throw trouble;
      await within(LOOK_MS, watch.changed());
      if (watch.hasEnded) watch = await watchPod(cluster, name);
      if (watch.pod || pod || Date.now() < lookAt) continue;

      // A Job that may not make its pod says so only in an event.
      const [earlier, isQuota] = [warning, (text: string) => text.includes('exceeded quota')];
      warning = await lastWarning(cluster, name);
      lookAt = Date.now() + (warning ? 5 : 1) * LOOK_MS;
      if (isQuota(warning) && !isQuota(earlier))
        say(`the namespace's quota is full, so this waits for up to ${formatDuration(limitMs)}.`);
      if (warning && !isQuota(warning) && !/Operation cannot be fulfilled/.test(warning)) {
        throw new Failure(
          Exit.sandbox,
          `the cluster refuses the pod: ${warning}.`,
          'Correct the --kube settings, or the namespace.',
        );
      }
    }
    const why =
      (await lastWarning(cluster, watch.pod?.name ?? name)) ||
      (watch.pod ? 'it is pending' : 'none was made, as when a quota is full');
    const fix = 'Run "agor-sandbox doctor". If the cluster is only busy or slow, raise --create-timeout.';
    throw new Failure(Exit.sandbox, `the pod did not start within ${formatDuration(limitMs)}: ${why}.`, fix);
  } finally {
    watch.stop();
  }
}
