import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { writeAtomic } from '../../base/files.ts';
import { digest, randomHex } from '../../base/ids.ts';
import { realPath, tryLstat } from '../../base/paths.ts';
import type { Plan } from '../../model/plan.ts';
import { RESOLVER_FILE } from '../../protocol/catch.ts';
import { CHROMIUM_POLICY, SYSTEM_STORES } from '../../protocol/job.ts';
import { trustVariables, writeTrusted } from '../trusted.ts';
import { ownFolders } from './jail-plan.ts';
import { GUEST_SHELL } from './system.ts';
import type { GuestUser } from './user.ts';

const IN_GUEST = '/etc/agor-sandbox';

/** The guest has the host's name. */
export function ownNames(): string[] {
  return [...new Set([hostname(), hostname().replace(/\..*/, '')])];
}

function contents({ guest }: Plan, { uid, gid }: GuestUser): Record<string, string[]> {
  const named = guest.forwards.flatMap(({ host, at }) => (at && at !== host ? `${at} ${host}` : []));
  return {
    passwd: [
      'root:x:0:0:root:/root:/bin/sh',
      `agent:x:${uid}:${gid}::${guest.env.HOME}:${GUEST_SHELL}`,
      'nobody:x:65534:65534::/:/bin/false',
    ],
    group: ['root:x:0:', `agent:x:${gid}:`, 'nogroup:x:65534:'],
    // The first line with a name counts, and a rule may name the host itself. A line's first name is the canonical one.
    hosts: ['127.0.0.1 localhost', '::1 localhost', ...new Set(named), `127.0.0.1 ${ownNames().join(' ')}`],
    hostname: [hostname()],
    'machine-id': [randomHex(32)],
    'nsswitch.conf': ['passwd: files', 'group: files', 'hosts: files dns'],
  };
}

/** Covers the system's store with a copy that has `trust` too, for programs that read no variable or are given none. */
function storeOptions(folder: string, trust: string): string[] {
  const store = SYSTEM_STORES.find(existsSync);
  if (!store || !trust) return [];
  const copy = join(folder, `store-${digest(trust)}.pem`);
  if (!tryLstat(copy)) writeAtomic(copy, `${readFileSync(store, 'utf8')}\n${trust}\n`, statSync(store));
  return ['--ro-bind', copy, realPath(store)];
}

/** Writes the files of /etc that describe the guest and not the host, once. Returns the options that put them there. */
export function systemFileOptions(plan: Plan, user: GuestUser, trust: string): string[] {
  const folder = ownFolders(plan.runDir).etc;
  const files = contents(plan, user);
  if (!tryLstat(folder)) {
    const staged = `${folder}.${process.pid}`;
    mkdirSync(staged);
    for (const [name, lines] of Object.entries(files)) {
      writeFileSync(join(staged, name), lines.map((line) => `${line}\n`).join(''));
    }
    writeTrusted(staged);
    try {
      renameSync(staged, folder);
    } catch {
      // Another command of this box was first.
      rmSync(staged, { recursive: true });
    }
  }
  // A file that the operator mounts takes the place of ours.
  const targets = [...Object.keys(files).map((name) => join(IN_GUEST, name)), RESOLVER_FILE];
  const links = targets.map((target) => [target, `/etc/${basename(target)}`]);
  const own = links.filter(([, link]) => !plan.mounts.some(({ path }) => path === link));
  return [
    ...['--ro-bind', folder, IN_GUEST, '--symlink', '/proc/self/mounts', '/etc/mtab'],
    ...['--perms', '1777', '--dir', dirname(RESOLVER_FILE)],
    ...own.flatMap((link) => ['--symlink', ...link]),
    ...Object.entries(trustVariables(IN_GUEST)).flatMap((entry) => ['--setenv', ...entry]),
    ...CHROMIUM_POLICY.places.flatMap((path) => [
      '--symlink',
      `${plan.guest.env.HOME}/${CHROMIUM_POLICY.inHome}`,
      path,
    ]),
    ...storeOptions(folder, trust),
  ];
}
