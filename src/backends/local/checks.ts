import { type Check, caution, failed, ok } from '../../base/check.ts';
import { which } from '../../base/paths.ts';
import { run } from '../../base/spawn.ts';
import { OWN_ADDRESS } from '../../protocol/catch.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Backend } from '../driver.ts';
import { type CgroupPlan, MOST_PROCESSES } from './cgroup.ts';
import { checkNamespaces } from './namespaces.ts';
import { findPrograms, inNewNetwork } from './shared-network.ts';

async function checkIsolation(): Promise<Check[]> {
  const name = 'virtualisation';
  const bwrap = which('bwrap');
  if (!bwrap)
    return [caution(name, 'user namespaces cannot be tried without bubblewrap.', 'Install it, and run doctor again.')];
  const forbidden = await checkNamespaces(bwrap);
  return [
    ok('backend', 'local: bubblewrap is installed.'),
    forbidden ? failed(name, forbidden) : ok(name, "user namespaces work. The local backend shares the host's kernel."),
  ];
}

async function checkNetwork(): Promise<Check> {
  const name = 'network';
  const programs = findPrograms();
  const loss = 'programs in a sandbox get out only by proxy settings, which some ignore';
  if (!programs.nsenter)
    return caution(
      name,
      `${loss}: a sandbox cannot set up its network.`,
      'Install util-linux, and see that AppArmor does not confine bubblewrap.',
    );
  if (!programs.catcher)
    return caution(name, `${loss}: nft, ip or setpriv is missing.`, 'Install nftables, iproute2 and util-linux.');
  const shown = await run([...inNewNetwork(programs), programs.catcher.ip, 'address'], { env: {}, timeoutMs: 20_000 });
  return shown.stdout.includes(OWN_ADDRESS)
    ? ok(name, 'programs in a sandbox need no proxy settings.')
    : caution(
        name,
        `${loss}: the kernel refuses the rules for a sandbox's network.`,
        'Run "sudo modprobe -a nft_chain_nat nft_nat nft_ct".',
      );
}

export function checkLimits({ manager, hierarchies }: CgroupPlan): Check {
  const where = manager ? 'from systemd' : `in ${hierarchies.map(({ parent }) => parent).join(', ')}`;
  return ok('limits', `each sandbox gets a cgroup ${where}, with at most ${MOST_PROCESSES} processes.`);
}

export async function checkLocal({ key }: Backend, { usaiKeyFile }: Settings): Promise<Check[]> {
  const observed = key
    ? "the key comes from USAI_API_KEY, which the daemon's environment must have too."
    : 'there is no USAi key, which only OpenCode needs.';
  const withoutFile = caution('key', observed, 'Save it in a file, and name that with --usai-key-file.');
  return [
    ...(await checkIsolation()),
    ...(which('bwrap') ? [await checkNetwork()] : []),
    ...(usaiKeyFile === undefined ? [withoutFile] : []),
  ];
}
