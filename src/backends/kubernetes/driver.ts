import { writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { Exit, Failure } from '../../base/failure.ts';
import { inheritedEnv } from '../../base/host-env.ts';
import { isDirectory, realPath, which } from '../../base/paths.ts';
import { lastWords } from '../../base/spawn.ts';
import { guestDir } from '../../model/layout.ts';
import type { Settings } from '../../settings/settings.ts';
import { containerProblems } from '../container.ts';
import type { Backend, Driver } from '../driver.ts';
import { gateOnly } from '../gate-only.ts';
import { writeTrusted } from '../trusted.ts';
import { checkCluster } from './checks.ts';
import { findCanary, readVerdict, requireClosed, requireReachable } from './closed.ts';
import { ask, findCluster, LOGIN_VARIABLES, listArguments, removalOf } from './cluster.ts';
import { startBeating } from './heartbeat.ts';
import { planPod, podNameFile, podPlanOf } from './plan.ts';
import { explainPodEnd } from './pod-end.ts';
import { untilRunning } from './pod-start.ts';
import { joinedExec } from './standby.ts';

/** Makes descriptor 5, which is one socket, the program's stdin and stdout. */
const STDIO_AS_CHANNEL = ['/bin/sh', '-c', 'exec "$@" <&5 >&5 5<&-', 'agor-sandbox'];

function hostProblems({ kubeClaim }: Settings): Failure[] {
  const problems: Failure[] = [];
  const add = (what: string, fix: string) => problems.push(new Failure(Exit.setup, what, fix));
  if (!which('kubectl')) add('the kubernetes backend needs kubectl.', 'Install it, and put it on PATH.');
  if (!kubeClaim)
    add(
      'the kubernetes backend needs a volume that this host and the pods share.',
      'Name it with --kube-claim NAME:HOST_PATH.',
    );
  else if (!isDirectory(kubeClaim.hostPath))
    add(`${kubeClaim.hostPath} is not a folder.`, 'Mount the volume there, or correct --kube-claim.');
  return problems;
}

async function open(settings: Settings, usesUsai: boolean): Promise<Backend> {
  const { kubePod, kubeCanary, kubeconfig = join(settings.home, '.kube', 'config') } = settings;
  const { common, usai, secrets } = gateOnly('kubernetes', settings, usesUsai);
  const { name, hostPath } = settings.kubeClaim ?? { name: 'CLAIM', hostPath: '/' };
  const additions = kubePod === undefined ? {} : (await import('./pod-file.ts')).readPodFile(kubePod);
  const found = kubeCanary === undefined || settings.dryRun ? undefined : await findCanary(kubeCanary);
  const canary = found instanceof Failure ? undefined : found;
  const site = {
    canary,
    settings,
    usai,
    additions,
    cluster: await findCluster(settings),
    claim: { name, hostPath: realPath(hostPath) },
  };
  return {
    ...common,
    driver,
    problems: [
      ...hostProblems(settings),
      ...containerProblems('kubernetes', settings),
      ...common.problems,
      ...(found instanceof Failure ? [found] : []),
    ],
    notes: [],
    spec: {
      secrets,
      trusted: [['kubectl', which('kubectl')]],
      unseen: kubeconfig.split(delimiter).map((file) => ["the backend's login", file || undefined]),
    },
    checkHost: async () => (which('kubectl') ? checkCluster(site) : []),
    plan: (request) => planPod(request, site),
  };
}

export const driver: Driver = {
  open,
  variables: LOGIN_VARIABLES,
  scratchParent: ({ stateDir }) => stateDir,

  async checkCreated(plan, say) {
    const { name, runDir, startTimeoutMs } = plan;
    startBeating(runDir);
    const { cluster, canary } = podPlanOf(plan);
    writeTrusted(guestDir(runDir));
    if (canary) await requireReachable(canary);
    const pod = await untilRunning(cluster, name, {
      limitMs: startTimeoutMs,
      hasSpoken: () => readVerdict(runDir) !== undefined,
      say,
    });
    requireClosed(readVerdict(runDir), canary);
    writeFileSync(podNameFile(runDir), `${pod}\n`);
  },

  async connect(plan, { argv, env, isMain }) {
    // A task that claims a prewarmed pod did not make it.
    if (isMain) startBeating(plan.runDir);
    const call = isMain ? joinedExec(plan, argv) : argv;
    return { step: 'kubectl exec', argv: [...STDIO_AS_CHANNEL, ...call], env, carriesStdio: true };
  },

  async listMarked(settings) {
    const cluster = await findCluster(settings);
    const listed = await ask(cluster, ...listArguments(cluster));
    if (listed.code !== 0) {
      throw new Failure(
        Exit.sandbox,
        `the cluster's Jobs could not be listed: ${lastWords(listed, 1)}.`,
        'Run "agor-sandbox doctor".',
      );
    }
    const names = new Set(listed.stdout.split('\n').filter(Boolean));
    return [...names].map((name) => ({
      name,
      remove: removalOf(cluster, name, settings),
      env: { ...inheritedEnv(), ...cluster.env },
    }));
  },

  explainEnd: (plan) => explainPodEnd(podPlanOf(plan).cluster, plan.name),
  explainFailedStart: async (plan, what) =>
    (await explainPodEnd(podPlanOf(plan).cluster, plan.name)) ??
    new Failure(
      Exit.sandbox,
      what,
      'Check that the claim is the folder that --kube-claim names, and run "agor-sandbox doctor".',
    ),
};
