import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { which } from '../../../base/paths.ts';
import type { ServiceSettings } from '../../../settings/settings.ts';
import { scratchFolder } from '../scratch.ts';
import { choiceFlags, type Engine, type Probe, SCRATCH } from './engine.ts';

/** Steps leave their process group and the engine leaves mounts. In these namespaces both end with the command. */
const CONTAINED = ['--pid', '--fork', '--kill-child', '--mount-proc'];

/** Other users become root of a user namespace, with their subordinate ids if they have any. */
async function findEntry(probe: Probe): Promise<string[] | string> {
  const asUser = [['--map-auto', '--map-root-user'], ['--map-root-user']];
  let trouble: string | undefined;
  for (const mapping of process.getuid?.() === 0 ? [[]] : asUser) {
    const enter = ['unshare', ...mapping, ...CONTAINED];
    trouble = await probe([...enter, '--net', 'true']);
    if (trouble === undefined) return enter;
  }
  return `it needs namespaces: ${trouble}`;
}

/** crun, the usual runtime, refuses a host with both versions of cgroups. */
function runtimeFlags(): string[] {
  const runc = existsSync('/sys/fs/cgroup/unified') && which('runc');
  return runc ? ['--runtime', runc] : [];
}

/** buildah or podman on Linux, with an image store that belongs to this server alone. Returns why not, if it fails. */
export async function openPrivateStore(
  name: 'buildah' | 'podman',
  program: string,
  { buildNetwork, buildIsolation }: ServiceSettings,
  probe: Probe,
): Promise<Engine | string> {
  const enter = await findEntry(probe);
  if (typeof enter === 'string') return enter;
  const scratch = scratchFolder(...SCRATCH, enter);
  const [uid, gid] = [process.getuid?.(), process.getgid?.()];
  // What "buildah unshare" sets, so that the engine still uses this user's files and logins.
  const rootless = {
    _CONTAINERS_USERNS_CONFIGURED: 'done',
    _CONTAINERS_ROOTLESS_UID: `${uid}`,
    _CONTAINERS_ROOTLESS_GID: `${gid}`,
  };
  const env = { TMPDIR: join(scratch, 'tmp'), ...(uid !== 0 && rootless) };
  mkdirSync(env.TMPDIR);
  // Base images are pulled first. The build itself may then load none, least of all from a path such as dir:/srv.
  const noSources = join(scratch, 'policy.json');
  writeFileSync(noSources, JSON.stringify({ default: [{ type: 'reject' }] }));

  const podmanFlags = ['--events-backend', 'none', '--cgroup-manager', 'cgroupfs'];
  const withDriver = (driver: string) => [
    ...[program, '--storage-driver', driver],
    ...['--root', join(scratch, driver), '--runroot', join(scratch, `${driver}-run`)],
    ...(name === 'podman' ? [...podmanFlags, '--tmpdir', join(scratch, `${driver}-tmp`), ...runtimeFlags()] : []),
  ];
  const noOverlay = await probe([...enter, ...withDriver('overlay'), 'images'], env);
  const engine = withDriver(noOverlay ? 'vfs' : 'overlay');
  const trouble = noOverlay && (await probe([...enter, ...engine, 'images'], env));
  if (trouble) return trouble;

  const isChroot = buildIsolation === 'chroot';
  const buildFlags = [
    ...['--isolation', isChroot || uid === 0 ? buildIsolation : 'rootless'],
    // With chroot the steps share the engine's network, so that is taken away too. So is ADD's.
    ...['--network', isChroot ? 'host' : buildNetwork, `--http-proxy=${buildNetwork !== 'none'}`],
    ...['--pull=never', '--signature-policy', noSources, '--force-rm', '--layers'],
    ...(name === 'buildah' ? runtimeFlags() : []),
  ];
  const plainHttp = (isLocal: boolean) => (isLocal ? ['--tls-verify=false'] : []);
  return {
    name,
    env,
    scratch,
    pull: ({ full, isLocal }) => [...enter, ...engine, 'pull', '--quiet', ...plainHttp(isLocal), `docker://${full}`],
    build: ({ dockerfile, context, idFile }, choices) => [
      ...[...enter, ...(buildNetwork === 'none' ? ['--net'] : []), ...engine],
      ...['build', ...buildFlags, ...choiceFlags(choices), '--iidfile', idFile, '--file', dockerfile, context],
    ],
    push: (id, { full, isLocal }, run) =>
      run([...enter, ...engine, 'push', ...plainHttp(isLocal), id, `docker://${full}`]),
    remove: (id) => [...enter, ...engine, 'rmi', id],
  };
}
