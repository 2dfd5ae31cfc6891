import { formatHostPort, parseHostPort } from '../net/hosts.ts';
import { converted, matching, type Option, path, type ToPath } from './option.ts';

const OBJECT_NAME = /^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/;

export interface Claim {
  name: string;
  hostPath: string;
}

function readClaim(text: string, toPath: ToPath): Claim | undefined {
  const [, name = '', hostPath] = /^([^:]*):([^\0]+)$/.exec(text) ?? [];
  return hostPath && OBJECT_NAME.test(name) ? { name, hostPath: toPath(hostPath) } : undefined;
}

function readCanary(text: string): string | undefined {
  const address = parseHostPort(text);
  return address?.port && !address.host.startsWith('*') ? formatHostPort(address) : undefined;
}

export const KUBE_OPTIONS = {
  kubeconfig: {
    value: 'FILE',
    env: ['KUBECONFIG'],
    help: "the cluster's login (default: kubectl's)",
    read: path,
  },
  kubeContext: {
    value: 'NAME',
    help: 'its context (default: the current one)',
    read: matching(/^[^\p{Cc}]+$/u, 'must be the name of a context'),
  },
  kubeNamespace: {
    value: 'NAME',
    help: "the namespace of the Jobs (default: the context's)",
    read: matching(OBJECT_NAME, 'must be the name of a namespace, in lower case'),
  },
  kubeClaim: {
    value: 'NAME:HOST_PATH',
    help: 'the shared volume, and where this host sees it',
    read: (toPath) =>
      converted((text) => readClaim(text, toPath), 'must be a claim and a path, such as agor-data:/srv/agor'),
    write: ({ name, hostPath }: Claim) => `${name}:${hostPath}`,
  },
  kubeRuntimeClass: {
    value: 'NAME',
    help: "the pods' RuntimeClass",
    read: matching(OBJECT_NAME, 'must be the name of a RuntimeClass, in lower case'),
  },
  kubePod: { value: 'FILE', help: "the pods' node selector, tolerations and pull secrets", read: path },
  kubeCanary: {
    value: 'HOST:PORT',
    help: 'a server that this host can reach, and that a pod must not',
    read: () => converted(readCanary, 'must be HOST:PORT, such as 10.0.0.5:443'),
  },
} satisfies Record<string, Option>;
