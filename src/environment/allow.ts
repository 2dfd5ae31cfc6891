import { type HostPort, parseHostPorts } from '../net/hosts.ts';
import { PRESETS } from '../settings/presets.ts';

/** GitHub serves LFS from these. They open whether or not the repository uses it, since a task could change that. */
const GITHUB_LFS = ['lfs.github.com', 'github-cloud.githubusercontent.com', 'github-cloud.s3.amazonaws.com'];

/** Turns `--allow` values, which the settings have checked, into hosts. */
export function allowedHosts(entries: string[], origin: HostPort | undefined): HostPort[] {
  const lfs = origin?.host === 'github.com' ? GITHUB_LFS.map((host) => ({ host, port: 443 })) : [];
  return entries.flatMap((entry) => {
    if (entry === 'origin') return origin ? [origin, ...lfs] : [];
    return parseHostPorts(Object.hasOwn(PRESETS, entry) ? (PRESETS[entry] ?? []) : [entry]);
  });
}
