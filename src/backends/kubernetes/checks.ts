import { type Check, caution, failed, fault, guarded, ok } from '../../base/check.ts';
import { realPath } from '../../base/paths.ts';
import { lastWords } from '../../base/spawn.ts';
import { requireReachable } from './closed.ts';
import { ask, type Cluster } from './cluster.ts';
import { outsideClaim, type Site } from './plan.ts';

const RIGHTS = [
  ...['create', 'list', 'delete'].map((verb) => [verb, 'jobs.batch']),
  ...['get', 'list', 'watch'].map((verb) => [verb, 'pods']),
  ['create', 'pods', '--subresource=exec'],
];
const APPLY = 'Run "kubectl apply -k kits/kubernetes", and log in as its service account.';

async function checkRights(cluster: Cluster): Promise<Check[]> {
  const may = async (right: string[]) => (await ask(cluster, 'auth', 'can-i', ...right)).code === 0;
  const [seesEvents, ...granted] = await Promise.all([['list', 'events'], ...RIGHTS].map(may));
  const missing = RIGHTS.filter((_, index) => !granted[index]).map((right) => right.join(' '));
  if (missing.length > 0) return [fault('rights', `this login may not: ${missing.join(', ')}.`, APPLY)];
  const blind = 'this login may not list events, so a pod that the cluster refuses shows only as a time-out.';
  return [seesEvents ? ok('rights', 'this login may run Jobs and enter their pods.') : caution('rights', blind, APPLY)];
}

export async function checkCluster({ cluster, claim, canary, settings }: Site): Promise<Check[]> {
  const version = await ask(cluster, 'version');
  if (version.code !== 0) {
    return [
      fault('cluster', `it does not answer: ${lastWords(version, 1)}.`, 'Check --kubeconfig and --kube-context.'),
    ];
  }
  const outside = outsideClaim(realPath(settings.stateDir), claim, settings);
  const dataOutside = outsideClaim(realPath(settings.dataHome), claim, settings);
  const checkCanary = async () => {
    if (canary) await requireReachable(canary);
    return canary ? [ok('canary', `this host reaches ${canary.name}, at ${canary.address}.`)] : [];
  };
  return [
    ok(
      'cluster',
      `Kubernetes ${/Server Version: (\S+)/.exec(version.stdout)?.[1]} answers, with ${cluster.flags.join(' ') || "this pod's login"}.`,
    ),
    ...(await checkRights(cluster)),
    outside ? failed('claim', outside) : ok('claim', `the state directory lies in the claim ${claim.name}.`),
    // A box or `verify` can do without it.
    ...(dataOutside ? [caution('claim', dataOutside.what, dataOutside.fix)] : []),
    ...(await guarded('canary', checkCanary)),
  ];
}
