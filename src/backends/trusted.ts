import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { hostCertificates, notBuiltIn } from '../net/host-trust.ts';
import { CA_VARIABLES, NODE_CA_VARIABLE } from '../protocol/job.ts';

/* How a guest that has no store of its own comes to trust what the host does. */

const [BUNDLE, NODE_BUNDLE] = ['trusted.pem', 'trusted-by-node.pem'];

export function writeTrusted(folder: string): void {
  const trusted = hostCertificates();
  const write = (name: string, certificates: readonly string[]) =>
    writeFileSync(join(folder, name), certificates.map((text) => `${text}\n`).join(''));
  write(BUNDLE, trusted.length > 0 ? trusted : rootCertificates);
  write(NODE_BUNDLE, notBuiltIn(trusted));
}

/** `folder` is where the guest sees the files of `writeTrusted`. */
export function trustVariables(folder: string): Record<string, string> {
  const common = CA_VARIABLES.map((name) => [name, join(folder, BUNDLE)]);
  return { ...Object.fromEntries(common), [NODE_CA_VARIABLE]: join(folder, NODE_BUNDLE) };
}
