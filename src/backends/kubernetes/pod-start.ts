import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { Exit, Failure } from '../../base/failure.ts';
import { inheritedEnv } from '../../base/host-env.ts';
import { signal } from '../../base/processes.ts';
import { start } from '../../base/spawn.ts';
import { formatDuration } from '../../base/time.ts';
import { ask, type Cluster, kubectl } from './cluster.ts';
import { type Delay, delayOf, isRunning, POD_LINE, type Pod, readPod, selectorOf, troubleOf } from './pod-status.ts';

/** A shorter delay is not worth a word, as when another pod is just about to free its node. */
const BRIEF_DELAY_MS = 5000;
const LOOK_MS = 2000;
const POLL_MS = 10;
/** The probe takes four seconds at most, on a node that is not overloaded. */
const SILENCE_MS = 60_000;

export interface Waiting {
  limitMs: number;
  /** Whether the pod has written to the shared volume. */
  hasSpoken(): boolean;
  say(message: string): void;
}

/** Follows a sandbox's pod. */
async function watchPod(cluster: Cluster, name: string) {
  const watch = {
    pod: undefined as Pod | undefined,
    hasEnded: false,
    stop: () => watch.hasEnded || signal(-child.pid, 'SIGKILL'),
  };
  const onLine = (line: string) => {
    watch.pod = readPod(line) ?? watch.pod;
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

/** A Job that may not make its pod says so only in an event. Returns a check that throws for all but a full quota. */
function refusalCheck(cluster: Cluster, name: string, { limitMs, say }: Waiting): () => Promise<void> {
  let [dueAt, wasFull] = [Date.now() + LOOK_MS, false];
  return async () => {
    if (Date.now() < dueAt) return;
    const warning = await lastWarning(cluster, name);
    const isFull = warning.includes('exceeded quota');
    dueAt = Date.now() + (isFull ? 5 : 1) * LOOK_MS;
    if (isFull && !wasFull) say(`the namespace's quota is full, so this waits for up to ${formatDuration(limitMs)}.`);
    wasFull ||= isFull;
    if (isFull || !/forbidden|invalid/.test(warning)) return;
    throw new Failure(
      Exit.sandbox,
      `the cluster refuses the pod: ${warning}.`,
      'Correct the --kube settings, or the namespace.',
    );
  };
}

/** Returns a function that says whether a condition has held for this long. */
function lasting(ms: number): (holds: boolean) => boolean {
  let since = Date.now();
  return (holds) => {
    if (!holds) since = Date.now();
    return Date.now() - since > ms;
  };
}

/** Returns a function that tells the user of each kind of delay, once. */
function delayNotice({ limitMs, say }: Waiting): (delay: Delay | undefined) => void {
  const hasLasted = lasting(BRIEF_DELAY_MS);
  const told = new Set<string>();
  return (delay) => {
    if (!hasLasted(delay !== undefined)) return;
    // The cluster's words change with each try, and the fix does not.
    if (!delay || told.has(delay.fix)) return;
    told.add(delay.fix);
    say(`${delay.what}, so this waits for up to ${formatDuration(limitMs)}.`);
  };
}

function otherFolder(): Failure {
  return new Failure(
    Exit.setup,
    'the pod runs, but what it writes does not show on this host.',
    'Check that the claim is the folder that --kube-claim names.',
  );
}

async function timedOut(cluster: Cluster, name: string, pod: Pod | undefined, limitMs: number): Promise<Failure> {
  const delay = pod && delayOf(pod);
  const guess = pod ? 'it is pending' : 'none was made, as when a quota is full';
  const why = delay?.what ?? ((await lastWarning(cluster, pod?.name ?? name)) || guess);
  const fix = delay?.fix ?? 'Run "agor-sandbox doctor".';
  return new Failure(
    Exit.sandbox,
    `the pod did not start within ${formatDuration(limitMs)}: ${why}.`,
    `${fix} If the cluster is only busy or slow, raise --create-timeout.`,
  );
}

/** Waits until the Job's pod runs, and returns its name. It throws as soon as it is clear that it will not. */
export async function untilRunning(cluster: Cluster, name: string, waiting: Waiting): Promise<string> {
  const checkRefusal = refusalCheck(cluster, name, waiting);
  const noticeDelay = delayNotice(waiting);
  const staysSilent = lasting(SILENCE_MS);
  let watch = await watchPod(cluster, name);
  try {
    for (const deadline = Date.now() + waiting.limitMs; Date.now() < deadline; await sleep(POLL_MS)) {
      const { pod } = watch;
      if (pod && waiting.hasSpoken()) return pod.name;
      const trouble = pod && troubleOf(pod);
      if (trouble) throw trouble;
      if (staysSilent(pod !== undefined && isRunning(pod))) throw otherFolder();
      noticeDelay(pod && delayOf(pod));
      if (!pod) await checkRefusal();
      if (watch.hasEnded) watch = await sleep(LOOK_MS).then(() => watchPod(cluster, name));
    }
    throw await timedOut(cluster, name, watch.pod, waiting.limitMs);
  } finally {
    watch.stop();
  }
}
