import { dirname, join } from 'node:path';
import { tryLstat } from '../../base/paths.ts';

/** All that a local guest sees of the system. Of /etc it gets only what programs need, since the rest holds secrets. */
export const SYSTEM_PATHS = [
  ...['/usr', '/bin', '/sbin', '/lib', '/lib32', '/lib64', '/libx32'],
  ...[
    ...['alternatives', 'ld.so.cache', 'ld.so.conf', 'ld.so.conf.d', 'localtime', 'timezone', 'os-release'],
    ...['passwd', 'group', 'hosts', 'nsswitch.conf', 'protocols', 'services', 'mime.types', 'fonts', 'terminfo'],
    ...['ssl/certs', 'ssl/cert.pem', 'ssl/openssl.cnf', 'pki/ca-trust', 'pki/tls/certs', 'ca-certificates'],
  ].map((path) => `/etc/${path}`),
];

export const GUEST_PATH = ['/usr/local/sbin', '/usr/local/bin', '/usr/sbin', '/usr/bin', '/sbin', '/bin'];

/** A Node install's programs and libraries (npm is among them), or the lone binary if it is not in one. */
export function nodePaths(node: string): string[] {
  const prefix = dirname(dirname(node));
  return tryLstat(join(prefix, 'lib', 'node_modules', 'npm')) ? [dirname(node), join(prefix, 'lib')] : [node];
}
