import { join } from 'node:path';
import { readText } from '../../base/files.ts';
import { parseHostPort } from '../../net/hosts.ts';

export const BALANCED_HOSTS = 'acq.backends/msb-balanced-hosts.txt';

function isStrict({ ACQ_NETWORK_TIER, ACQ_MSB_BALANCED_EGRESS }: NodeJS.ProcessEnv): boolean {
  if (ACQ_NETWORK_TIER) return ACQ_NETWORK_TIER.toLowerCase() === 'strict';
  return /^(0|false|no|off|)$/i.test(ACQ_MSB_BALANCED_EGRESS ?? 'on');
}

/** The text of acq's list of hosts for the operator's tier. sbx has a policy of its own, which this list follows. */
export async function tierHosts(cloneDir: () => Promise<string | undefined>): Promise<string> {
  if (isStrict(process.env)) return '';
  const chosen = process.env.ACQ_MSB_BALANCED_HOSTS_FILE;
  const folder = chosen ? undefined : await cloneDir();
  const file = chosen || (folder && join(folder, BALANCED_HOSTS));
  return (file && readText(file)) ?? '';
}

/** The same list as the gate's rules. To acq, `**.NAME` is also NAME itself. */
export function rulesIn(list: string): string[] {
  const entries = list.split('\n').map((line) => line.replace(/#.*/s, '').trim());
  const spelled = entries.flatMap((entry) => (entry.startsWith('**.') ? [entry.slice(1), entry.slice(3)] : entry));
  return spelled.filter((entry) => entry.includes('.') && parseHostPort(entry));
}
