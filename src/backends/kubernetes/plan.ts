import { dirname, join } from 'node:path';
import { Exit, Failure } from '../../base/failure.ts';
import { contains, realPath } from '../../base/paths.ts';
import { orderMounts } from '../../model/mounts.ts';
import type { BackendPlan, SandboxRequest } from '../../model/plan.ts';
import type { Mount } from '../../model/spec.ts';
import { CHANNEL_VARIABLE, STDIO_CHANNEL } from '../../protocol/job.ts';
import type { Claim } from '../../settings/kube-options.ts';
import type { Settings } from '../../settings/settings.ts';
import { containerEnv, containerUser } from '../container.ts';
import { separateFiles } from '../fixed-mounts.ts';
import { directForwards, planNetwork, type UsaiAddress } from '../gate-only.ts';
import { type Canary, verdictFile } from './closed.ts';
import { type Cluster, kubectl, removalOf } from './cluster.ts';
import { mainCommand, VERDICT_IN_POD } from './heartbeat.ts';
import { CONTAINER, jobManifest } from './manifest.ts';
import type { PodAdditions } from './pod-file.ts';

/** This backend's own part of a plan. */
export interface PodPlan {
  cluster: Cluster;
  canary?: Canary;
}

export interface Site {
  settings: Settings;
  cluster: Cluster;
  /** Its path is real. */
  claim: Claim;
  additions: PodAdditions;
  canary?: Canary;
  usai: UsaiAddress;
}

const HOME = '/agor-sandbox/home';
/** An empty folder in the place of one of these would hide the image's own files. */
const OF_THE_IMAGE = /^\/($|opt$|var$|(usr|etc|s?bin|lib\w*)(\/|$))/;
/** The pod's name is known only once it exists. Exec by the Job's name would need more rights, and another request. */
const IN_POD = 'read pod <"$1"; shift; exec "$0" exec "$pod" "$@"';
const SILENT = '--output=jsonpath={""}';

export function podPlanOf({ own }: BackendPlan): PodPlan {
  return own as PodPlan;
}

export function podNameFile(runDir: string): string {
  return join(runDir, 'pod');
}

/** Why a pod could not see `path`. */
export function outsideClaim(path: string, { name, hostPath }: Claim, settings: Settings): Failure | undefined {
  if (contains(hostPath, path)) return undefined;
  const ways: [string, string][] = [
    [settings.stateDir, `Move the state directory there, with --state-dir ${join(hostPath, 'agor-sandbox')}.`],
    [settings.dataHome, `Move Agor's data home there, and set paths.data_home in its config.yaml.`],
  ];
  const fix =
    ways.find(([folder]) => contains(realPath(folder), path))?.[1] ??
    'Move it there. Agor and its tools can also be in the image, with --guest-executor.';
  return new Failure(
    Exit.refused,
    `a pod cannot mount ${path}, which is outside the claim ${name} (${hostPath}).`,
    fix,
  );
}

/** Programs look their user up, and no image knows this one. */
function accounts(runDir: string): Record<string, string> {
  const { uid, gid } = containerUser();
  return {
    [join(runDir, 'passwd')]: `root:x:0:0::/root:/bin/sh\nagent:x:${uid}:${gid}::${HOME}:/bin/sh\n`,
    [join(runDir, 'group')]: `root:x:0:\nagent:x:${gid}:\n`,
  };
}

export function planPod(
  request: SandboxRequest,
  { settings, cluster, claim, additions, canary, usai }: Site,
): BackendPlan {
  const { name, runDir } = request;
  // A file that is mounted read-only turns writable once the host replaces it, so the guest gets a copy.
  const { folders, copies } = separateFiles(request, 'a pod');
  const mounts = orderMounts(folders);
  const [outside] = mounts.flatMap(({ path, source = path }) => outsideClaim(source, claim, settings) ?? []);
  if (outside) throw outside;
  const files = { '/etc/passwd': join(runDir, 'passwd'), '/etc/group': join(runDir, 'group'), ...copies };
  const binds = Object.entries(files).map(([path, source]): Mount => ({ path, source, readOnly: true }));
  binds.push({ path: VERDICT_IN_POD, source: verdictFile(runDir), readOnly: false });
  const home = mounts.find(({ isHome }) => isHome);
  if (home) binds.push({ path: HOME, source: home.path, readOnly: false });
  // The guest can make a link only in a folder of its own.
  const linkFolders = request.links
    .map(({ path }) => dirname(path))
    .filter(
      (folder) =>
        folder.startsWith('/') && !OF_THE_IMAGE.test(folder) && !mounts.some(({ path }) => contains(path, folder)),
    );
  const network = planNetwork(request, usai);
  const forwards = [...network.forwards, ...directForwards(request.allow)];
  const env = { ...containerEnv(runDir, HOME), [CHANNEL_VARIABLE]: STDIO_CHANNEL };
  const scratch = [...new Set([...(home ? [] : [HOME]), '/tmp', ...linkFolders])];
  const parts = { name, owner: cluster.owner, claim, mounts: [...mounts, ...binds], scratch, env, forwards, additions };
  const manifest = jobManifest({ ...parts, command: mainCommand(runDir, canary) }, settings);
  const file = join(runDir, 'job.json');
  // Only the operator's additions can hold a misspelt field, and the check fetches the cluster's schema.
  const validate = `--validate=${Object.keys(additions).length > 0}`;
  const create = { what: 'kubectl create', argv: kubectl(cluster, 'create', '--filename', file, validate, SILENT) };
  const own: PodPlan = { cluster, canary };
  return {
    mounts,
    allow: network.allow,
    folders: [],
    files: { [file]: JSON.stringify(manifest, null, 2), [verdictFile(runDir)]: '', ...accounts(runDir) },
    copies,
    env: cluster.env,
    create: [{ ...create, timeoutMs: settings.createTimeout, waitsOut: 'exceeded quota' }],
    enter: [
      '/bin/sh',
      '-c',
      IN_POD,
      cluster.program,
      podNameFile(runDir),
      ...cluster.flags,
      '--stdin',
      `--container=${CONTAINER}`,
      '--',
    ],
    remove: removalOf(cluster, name, settings),
    own,
    guest: { node: 'node', env, links: [], forwards },
  };
}
