import { relative } from 'node:path';
import type { Mount } from '../../model/spec.ts';
import type { Forward } from '../../protocol/job.ts';
import type { Claim } from '../../settings/kube-options.ts';
import type { Settings } from '../../settings/settings.ts';
import { containerUser, memoryQuantity } from '../container.ts';
import { NAME_LABEL, OWNER_LABEL } from './cluster.ts';
import type { PodAdditions } from './pod-file.ts';

export const CONTAINER = 'guest';

/** Longer than a box may live. It ends a Job whose pod never starts, if nothing else has. */
const LONGEST_LIFE_S = 25 * 86_400;
/** The pod stays for this long, so that we can still read why it ended. */
const KEPT_S = 10;

export interface JobParts {
  name: string;
  owner: string;
  claim: Claim;
  /** Their sources lie in the claim. */
  mounts: Mount[];
  /** Empty folders that go with the pod. */
  scratch: string[];
  command: string[];
  env: Record<string, string>;
  forwards: Forward[];
  additions: PodAdditions;
}

/** Kubernetes would put a variable's value in place of `$(NAME)`. */
function literal(text: string): string {
  return text.replaceAll('$', () => '$$');
}

/** A Job that passes the `restricted` level. It holds no token, no key and nothing of the payload. */
export function jobManifest(parts: JobParts, settings: Settings): object {
  const { name, claim, scratch } = parts;
  const { uid, gid } = containerUser();
  const labels = { 'app.kubernetes.io/managed-by': 'agor-sandbox', [NAME_LABEL]: name, [OWNER_LABEL]: parts.owner };
  const volumeMounts = [
    ...scratch.map((mountPath, index) => ({ name: `scratch-${index}`, mountPath })),
    ...parts.mounts.map(({ path, source = path, readOnly }) => ({
      name: 'shared',
      mountPath: path,
      subPath: relative(claim.hostPath, source),
      readOnly,
    })),
  ];
  const named = new Map(parts.forwards.flatMap(({ host, at }) => (at && at !== host ? [[at, host]] : [])));
  const container = {
    name: CONTAINER,
    image: settings.image,
    command: parts.command.map(literal),
    env: Object.entries(parts.env).map(([name, value]) => ({ name, value: literal(value) })),
    resources: { limits: { cpu: settings.cpus, memory: memoryQuantity(settings) } },
    securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
    volumeMounts: volumeMounts.toSorted((a, b) => a.mountPath.length - b.mountPath.length),
  };
  const pod = {
    ...parts.additions,
    restartPolicy: 'Never',
    terminationGracePeriodSeconds: 1,
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    runtimeClassName: settings.kubeRuntimeClass,
    // There is no fsGroup, which could change owners across the whole volume.
    securityContext: {
      runAsNonRoot: true,
      runAsUser: uid,
      runAsGroup: gid,
      seccompProfile: { type: 'RuntimeDefault' },
    },
    hostAliases: [...named].map(([ip, host]) => ({ ip, hostnames: [host] })),
    containers: [container],
    volumes: [
      { name: 'shared', persistentVolumeClaim: { claimName: claim.name } },
      ...scratch.map((_, index) => ({ name: `scratch-${index}`, emptyDir: {} })),
    ],
  };
  return {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { name, labels },
    spec: {
      backoffLimit: 0,
      activeDeadlineSeconds: LONGEST_LIFE_S,
      ttlSecondsAfterFinished: KEPT_S,
      template: { metadata: { labels }, spec: pod },
    },
  };
}
