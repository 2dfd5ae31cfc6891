import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { Exit, Failure } from '../base/failure.ts';
import { hostCertificates, notBuiltIn } from '../gate/trust.ts';
import { CA_VARIABLES, NODE_CA_VARIABLE } from '../guest/job.ts';
import { guestDir } from '../sandbox/layout.ts';
import type { Settings } from '../settings/settings.ts';
import { hideProblems } from './fixed-mounts.ts';

/* What the backends share that start a container from an image, as the user who runs us. */

export function containerUser(): { uid: number; gid: number } {
  return { uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 };
}

export function containerProblems(name: string, settings: Settings): Failure[] {
  const needsImage = `the ${name} backend needs an image, with Node 22.12 or later, git and a shell.`;
  const asRoot = `the ${name} backend runs nothing as root, and a guest must own the files that it works on.`;
  return [
    ...(settings.image
      ? []
      : [new Failure(Exit.setup, needsImage, 'Name one with --image; docs/backends.md has a recipe.')]),
    ...(containerUser().uid === 0
      ? [new Failure(Exit.setup, asRoot, 'Run Agor and agor-sandbox as an ordinary user.')]
      : []),
    ...hideProblems(name, settings, 'where a file cannot be kept covered'),
  ];
}

/** `--memory` as Kubernetes writes it. */
export function memoryQuantity({ memory }: Settings): string | undefined {
  return memory && `${memory.toUpperCase()}i`;
}

const [BUNDLE, NODE_BUNDLE] = ['trusted.pem', 'trusted-by-node.pem'];

export function containerEnv(runDir: string, home: string): Record<string, string> {
  const trust = CA_VARIABLES.map((name) => [name, join(guestDir(runDir), BUNDLE)]);
  const basics = { HOME: home, LANG: 'C.UTF-8', USER: 'agent', LOGNAME: 'agent' };
  return { ...basics, ...Object.fromEntries(trust), [NODE_CA_VARIABLE]: join(guestDir(runDir), NODE_BUNDLE) };
}

/** Writes the files that `containerEnv` names, so that the guest trusts what the host does. */
export function writeTrusted(runDir: string): void {
  const trusted = hostCertificates();
  writeFileSync(join(guestDir(runDir), BUNDLE), `${(trusted.length > 0 ? trusted : rootCertificates).join('\n')}\n`);
  writeFileSync(join(guestDir(runDir), NODE_BUNDLE), `${notBuiltIn(trusted).join('\n')}\n`);
}
