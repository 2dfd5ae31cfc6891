import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { Exit, Failure } from '../../base/failure.ts';
import { packageFile } from '../../base/package.ts';
import { formatHostPort, type HostPort } from '../../net/hosts.ts';
import type { Flavour, FlavourContext } from './flavour.ts';
import { sameFilesCommands } from './same-files.ts';

/** Steps of a create that no task needs: podman's install, a probe, and a doctor run that can change the host. */
const SKIPPED_STEPS = { ACQ_MSB_ENSURE_OCI: '0', ACQ_MSB_SKIP_PREREQ_CHECK: '1', ACQ_SKIP_MSB_DOCTOR: '1' };

function checkHost(entry: HostPort): void {
  // To msb a name without a dot is a group: "host" is every port of the host, and "public" is the whole internet.
  if (entry.host.includes('.') && !entry.host.startsWith('[')) return;
  const what = `msb cannot allow ${formatHostPort(entry)}.`;
  throw new Failure(Exit.usage, what, 'Use a full domain name or an IPv4 address.');
}

/** Two lock files, and the folders of a create that was killed before msb had recorded it. */
function leftoversOf(name: string, home: string): string[] {
  const root = process.env.MSB_HOME || join(home, '.microsandbox');
  const hash = createHash('sha256').update(name).digest('hex');
  return [
    join(root, 'run', 'locks', `${hash.slice(0, 32)}.lock`),
    join(root, 'run', 'creation-locks', `${hash.slice(0, 32)}.lock`),
    join(root, 'run', 'sandboxes', hash.slice(0, 24)),
    join(root, 'sandboxes', name),
  ];
}

export async function msb(context: FlavourContext): Promise<Flavour> {
  const { image, cpus, memory, home } = context.settings;
  // Our own file of hosts replaces acq's, so it has to repeat them.
  const baseline = context.tierHosts;
  const routes = [{ host: 'host.microsandbox.internal', proxied: false }];
  return {
    takesKeyFile: true,
    worksWithoutKey: true,
    bindsEverySecret: false,
    // After a success its exec waits for stdin, and it prints a warning for each piece of input that is left unread.
    carriesShellStdio: true,
    routes,
    everyRoute: routes,
    // Without --stream, msb holds the output until the end and drops a stdin of over 4 MiB.
    enter: (name) => ['exec', name, '--stream', '--'],
    plan({ name, runDir, scratch, hostPorts, allow }) {
      allow.forEach(checkHost);
      // msb drops the port of a kit entry, but keeps that of a line in the balanced tier's hosts file.
      const withPort = allow.filter(({ port }) => port !== undefined).map(formatHostPort);
      const lines = [...hostPorts.map((port) => `host:${port}`), ...withPort];
      const hostsFile = join(runDir, 'msb-hosts.txt');
      return {
        kitAllow: allow.filter(({ port }) => port === undefined).map(formatHostPort),
        kitCommands: sameFilesCommands(scratch),
        leftovers: leftoversOf(name, home),
        otherAllow: lines,
        files: { [hostsFile]: `${[baseline.trimEnd(), ...lines].join('\n').trimStart()}\n` },
        env: {
          ...Object.fromEntries(Object.entries(SKIPPED_STEPS).filter(([name]) => !(name in process.env))),
          PATH: `${packageFile('kits', 'msb-wrapper')}:${process.env.PATH}`,
          // Any value gets past acq's check for a key, and the wrapper then keeps it from msb.
          ...(!context.secrets.includes('USAI_API_KEY') && { USAI_API_KEY: 'none' }),
          AGOR_SANDBOX_SECRETS: context.secrets.join(' '),
          ACQ_NETWORK_TIER: 'balanced',
          ACQ_MSB_BALANCED_HOSTS_FILE: hostsFile,
          // Creates that share a kit cache fail each other.
          ACQ_MSB_KIT_CACHE: join(runDir, 'kit-cache'),
          // A killed create leaves a script there.
          ACQ_MSB_STARTUP_STAGE_DIR: join(runDir, 'startup'),
          // acq ignores --cpus and --memory on msb, and ranks ACQ_MSB_IMAGE above --image.
          ...(cpus && { ACQ_MSB_CPUS: cpus }),
          ...(memory && { ACQ_MSB_MEMORY: memory }),
          ...(image && { ACQ_MSB_IMAGE: image }),
        },
        createFlags: [],
      };
    },
  };
}
