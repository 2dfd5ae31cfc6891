import * as z from 'zod/mini';
import { Exit, Failure } from '../../base/failure.ts';
import { parseJson } from '../../base/json.ts';
import { optionalText } from '../../base/record.ts';
import { NAME_LABEL } from './cluster.ts';

const cause = { reason: optionalText, message: optionalText };
const containerState = z.object({
  running: z.optional(z.unknown()),
  waiting: z.optional(z.object(cause)),
  terminated: z.optional(z.object({ ...cause, exitCode: z.number() })),
});
const statusSchema = z.object({
  ...cause,
  phase: optionalText,
  conditions: z.optional(z.array(z.object({ type: z.string(), status: z.string(), ...cause }))),
  containerStatuses: z.optional(z.array(z.object({ state: containerState }))),
});

export type Pod = z.infer<typeof statusSchema> & { name: string; isDeleted: boolean };

/** Makes kubectl print one line for each pod, for `readPod`. */
export const POD_LINE = '{.metadata.name},{.metadata.deletionTimestamp},{.status}{"\\n"}';

export function selectorOf(name: string): string {
  return `--selector=${NAME_LABEL}=${name}`;
}

export function readPod(line: string): Pod | undefined {
  const [, name = '', deleted, json = ''] = /^([^,]+),([^,]*),(.*)$/.exec(line.trim()) ?? [];
  const status = statusSchema.safeParse(parseJson(json)).data;
  return status && { ...status, name, isDeleted: Boolean(deleted) };
}

export function isRunning({ containerStatuses, isDeleted }: Pod): boolean {
  return !isDeleted && containerStatuses?.[0]?.state.running !== undefined;
}

function said({ reason, message }: { reason?: string; message?: string }): string {
  return [reason, message?.trim().replace(/\.$/, '').slice(0, 500)].filter(Boolean).join(': ');
}

const failure = (what: string, fix: string) => new Failure(Exit.sandbox, what, fix);
const AGAIN = 'What was written to the worktree is kept. Start the work again.';

export const outOfMemory = () => failure('the pod ran out of memory.', 'Raise --memory, and start the work again.');
export const deleted = () => failure('the pod was evicted or deleted.', AGAIN);

/** What keeps a pod from starting for now, and what to do if it lasts. */
export interface Delay {
  what: string;
  fix: string;
}

/** The kubelet tries again after each of these. */
const PULL_FAILED =
  /^(ErrImagePull|ErrImageNeverPull|ImagePullBackOff|ImageInspectError|RegistryUnavailable|SignatureValidationFailed)$/;

/** Neither delay is final: an autoscaler adds a node because a pod is Unschedulable, and a pull is retried. */
export function delayOf({ conditions = [], containerStatuses }: Pod): Delay | undefined {
  const refusal = conditions.find(({ type, reason }) => type === 'PodScheduled' && reason === 'Unschedulable');
  if (refusal) {
    return {
      what: `the pod cannot be scheduled (${said(refusal)})`,
      fix: 'Check --cpus, --memory, --kube-claim and the selectors of --kube-pod, or add a node.',
    };
  }
  const waiting = containerStatuses?.[0]?.state.waiting;
  if (!waiting || !PULL_FAILED.test(waiting.reason ?? '')) return undefined;
  return {
    what: `the image cannot be pulled (${said(waiting)})`,
    fix: 'Correct --image, or name imagePullSecrets in --kube-pod.',
  };
}

/** Why this pod has ended, or will never run. */
export function troubleOf(pod: Pod): Failure | undefined {
  const { waiting, terminated } = pod.containerStatuses?.[0]?.state ?? {};
  const eviction = pod.conditions?.find(({ type, status }) => type === 'DisruptionTarget' && status === 'True');
  if (terminated?.reason === 'OOMKilled') return outOfMemory();
  if (eviction || pod.reason === 'Evicted') return failure(`the pod was evicted (${said(eviction ?? pod)}).`, AGAIN);
  if (pod.isDeleted) return deleted();
  if (waiting?.reason === 'InvalidImageName') {
    return failure(`the image's name is not valid (${said(waiting)}).`, 'Correct --image.');
  }
  // A failed pull can be named "…Error" too.
  if (pod.phase === 'Pending' && delayOf(pod)) return undefined;
  const broken = waiting?.reason?.endsWith('Error')
    ? waiting
    : (terminated ?? (pod.phase === 'Failed' ? pod : undefined));
  const fix = 'The image needs /bin/sh and sleep, and the claim must be the folder that --kube-claim names.';
  return broken && failure(`the pod's container does not run (${said(broken)}).`, fix);
}
