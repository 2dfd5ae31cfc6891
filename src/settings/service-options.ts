import { packageFile } from '../base/package.ts';
import { isThisHost, isWebUrl } from '../net/hosts.ts';
import { converted, matching, type Option, oneOf, path, type ToPath } from './option.ts';

const LIST = /[\s,]+/;

/** The name of a policy in kits/policies, or the path of any other. */
export function policyPath(text: string, toPath: ToPath): string {
  return ['full-access', 'restricted'].includes(text) ? packageFile('kits', 'policies', `${text}.yaml`) : toPath(text);
}

function readGitHost(text: string): string | undefined {
  const url = text.includes('://') ? text : `https://${text}`;
  if (!isWebUrl(url)) return undefined;
  const { protocol, hostname, username, password, search, hash, href } = new URL(url);
  const isSafe = (protocol === 'https:' || isThisHost(hostname)) && !(username || password || search || hash);
  return isSafe ? href.replace(/\/+$/, '') : undefined;
}

function readMegabytes(text: string): number | undefined {
  const [, amount, unit = ''] = /^([1-9]\d{0,5}) ?([MG])(?:i?B)?$/i.exec(text) ?? [];
  return amount === undefined ? undefined : Number(amount) * (unit.toUpperCase() === 'G' ? 1024 : 1);
}

export const SERVICE_OPTIONS = {
  service: {
    value: 'NAME',
    split: LIST,
    help: 'start a host service: builder or provisioner (repeats)',
    read: oneOf('builder', 'provisioner'),
  },
  services: { value: 'FILE', help: 'start the host services that this file lists', read: path },
  policy: {
    value: 'FILE',
    help: 'the routes that a sandbox may call: a file, full-access or restricted',
    read: (toPath) => converted((text) => policyPath(text, toPath), 'must be a path'),
  },
  allowRegistry: {
    value: 'HOST[/PATH]',
    split: LIST,
    help: 'let the builder pull from and push to this registry (repeats)',
    read: matching(
      /^(localhost|[a-z0-9-]+(\.[a-z0-9-]+)+|[a-z0-9-]+(?=:))(:\d{1,5})?(\/[a-z0-9][a-z0-9._-]*)*\/?$/,
      'must be a registry in lower case with an optional path and no scheme, such as registry.example.org/team',
    ),
  },
  buildEngine: {
    default: 'auto',
    value: 'NAME',
    help: 'auto (the first that works), buildah, podman or docker',
    read: oneOf('auto', 'buildah', 'podman', 'docker'),
  },
  buildNetwork: {
    default: 'none',
    value: 'MODE',
    help: "a build's network: none (default), private or host",
    read: oneOf('none', 'private', 'host'),
  },
  buildIsolation: {
    default: 'oci',
    value: 'MODE',
    help: "a build's isolation: oci (default), or the weaker chroot",
    read: oneOf('oci', 'chroot'),
  },
  allowRepo: {
    value: 'GLOB',
    split: LIST,
    help: 'let the provisioner clone these repositories, such as acme/* (repeats)',
    read: matching(
      /^(\*\*|[\w.*?][\w.*?-]*(\/[\w.*?-]+)+)$/,
      'must be OWNER/NAME with no host, where * stands for any text, such as acme/*',
    ),
  },
  reject: {
    default: 'high',
    value: 'LEVEL',
    help: 'the findings that stop a repository: high (default), medium or none',
    read: oneOf('high', 'medium', 'none'),
  },
  gitHost: {
    default: 'github.com',
    value: 'URL',
    help: 'where the provisioner clones from (default: github.com)',
    read: () => converted(readGitHost, 'must be a host or an https URL, with no credentials in it'),
  },
  gitTokenFile: { value: 'FILE', help: "the provisioner's token for the git host", read: path },
  cloneLimit: {
    default: '1G',
    value: 'SIZE',
    help: 'the largest repository that the provisioner takes (default: 1G)',
    read: () => converted(readMegabytes, 'must be a size such as 2G or 200M'),
    write: (megabytes: number) => `${megabytes}M`,
  },
} satisfies Record<string, Option>;
