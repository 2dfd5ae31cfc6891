import { type Check, caution, failed, ok } from '../../base/check.ts';
import { which } from '../../base/paths.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Backend } from '../driver.ts';
import { type CgroupPlan, MOST_PROCESSES } from './cgroup.ts';
import { checkNamespaces } from './namespaces.ts';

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

export function checkLimits({ manager, hierarchies }: CgroupPlan): Check {
  const where = manager ? 'from systemd' : `in ${hierarchies.map(({ parent }) => parent).join(', ')}`;
  return ok('limits', `each sandbox gets a cgroup ${where}, with at most ${MOST_PROCESSES} processes.`);
}

export async function checkLocal({ key }: Backend, { usaiKeyFile }: Settings): Promise<Check[]> {
  const observed = key
    ? "the key comes from USAI_API_KEY, which the daemon's environment must have too."
    : 'there is no USAi key, which only OpenCode needs.';
  const withoutFile = caution('key', observed, 'Save it in a file, and name that with --usai-key-file.');
  return [...(await checkIsolation()), ...(usaiKeyFile === undefined ? [withoutFile] : [])];
}
