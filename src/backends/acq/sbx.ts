import { join } from 'node:path';
import { formatHostPort } from '../../net/hosts.ts';
import { bothWays } from '../../protocol/job.ts';
import type { Flavour, FlavourContext } from './flavour.ts';

const HOST_ALIAS = 'host.docker.internal';

export async function sbx({ settings: { cpus, memory } }: FlavourContext): Promise<Flavour> {
  return {
    // A piped "secret set" exits 0 on sbx, but never reaches the proxy that puts the key in.
    takesKeyFile: false,
    worksWithoutKey: false,
    bindsEverySecret: true,
    carriesShellStdio: false,
    routes: bothWays(HOST_ALIAS),
    everyRoute: bothWays(HOST_ALIAS, 'localhost'),
    // acq passes no -i of its own. Put here, it lands before the name, where sbx takes its flags.
    enter: (name) => ['exec', '-i', name, '--'],
    plan: ({ runDir, hostPorts, allow }) => ({
      // The proxy renames the alias to localhost before it looks at the list.
      kitAllow: [
        ...hostPorts.flatMap((port) => [`localhost:${port}`, `${HOST_ALIAS}:${port}`]),
        ...allow.map(formatHostPort),
      ],
      kitCommands: [],
      leftovers: [],
      otherAllow: [],
      files: {},
      // Creates that share a kit cache fail each other, and the shared one keeps a copy of every kit.
      env: { ACQ_SBX_KIT_CACHE: join(runDir, 'kit-cache') },
      createFlags: [...(cpus ? ['--cpus', cpus] : []), ...(memory ? ['--memory', memory] : [])],
    }),
  };
}
