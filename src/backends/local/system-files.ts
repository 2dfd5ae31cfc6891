import { mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { tryLstat } from '../../base/paths.ts';
import { hostCertificates, notBuiltIn } from '../../gate/trust.ts';
import { CA_VARIABLES, NODE_CA_VARIABLE } from '../../guest/job.ts';
import type { SandboxPlan } from '../../sandbox/plan.ts';
import type { GuestUser } from './user.ts';

const [BUNDLE, NODE_BUNDLE] = ['trusted.pem', 'trusted-by-node.pem'];

function contents({ guest }: SandboxPlan, { uid, gid }: GuestUser): Record<string, string[]> {
  const trusted = hostCertificates();
  const named = guest.forwards.flatMap(({ host, at }) => (at && at !== host ? `${at} ${host}` : []));
  return {
    passwd: [
      'root:x:0:0:root:/root:/bin/sh',
      `agent:x:${uid}:${gid}::${guest.env.HOME}:/bin/bash`,
      'nobody:x:65534:65534::/:/bin/false',
    ],
    group: ['root:x:0:', `agent:x:${gid}:`, 'nogroup:x:65534:'],
    hosts: [`127.0.0.1 localhost ${hostname()}`, '::1 localhost', ...named],
    hostname: [hostname()],
    'nsswitch.conf': ['passwd: files', 'group: files', 'hosts: files'],
    [BUNDLE]: trusted,
    [NODE_BUNDLE]: notBuiltIn(trusted),
  };
}

/** Writes the files of /etc that describe the guest and not the host, once. Returns the options that put them there. */
export function systemFileOptions(plan: SandboxPlan, user: GuestUser): string[] {
  const folder = join(plan.runDir, 'etc');
  if (!tryLstat(folder)) {
    const staged = `${folder}.${process.pid}`;
    mkdirSync(staged);
    for (const [name, lines] of Object.entries(contents(plan, user))) {
      writeFileSync(join(staged, name), lines.map((line) => `${line}\n`).join(''));
    }
    try {
      renameSync(staged, folder);
    } catch {
      // Another command of this box was first.
      rmSync(staged, { recursive: true });
    }
  }
  const inGuest = (name: string) => `/etc/agor-sandbox/${name}`;
  const hasText = (name: string) => (tryLstat(join(folder, name))?.size ?? 0) > 0;
  return [
    ...['--ro-bind', folder, inGuest('')],
    ...['passwd', 'group', 'hosts', 'hostname', 'nsswitch.conf'].flatMap((name) => [
      '--symlink',
      inGuest(name),
      `/etc/${name}`,
    ]),
    ...(hasText(BUNDLE) ? CA_VARIABLES.flatMap((name) => ['--setenv', name, inGuest(BUNDLE)]) : []),
    ...(hasText(NODE_BUNDLE) ? ['--setenv', NODE_CA_VARIABLE, inGuest(NODE_BUNDLE)] : []),
  ];
}
