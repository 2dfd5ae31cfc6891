import * as z from 'zod/mini';
import { driverEnv, inheritedEnv } from '../../base/host-env.ts';
import { digest } from '../../base/ids.ts';
import { parseJson } from '../../base/json.ts';
import { realPath, which } from '../../base/paths.ts';
import { optionalText } from '../../base/record.ts';
import { type Result, run } from '../../base/spawn.ts';
import type { Removal } from '../../model/plan.ts';
import { quickStep } from '../../model/step.ts';
import type { Settings } from '../../settings/settings.ts';

/** How to reach one namespace. It is plain data, and is kept in the plan. */
export interface Cluster {
  program: string;
  flags: string[];
  env: Record<string, string>;
  /** Tells this state directory's Jobs from any other launcher's. */
  owner: string;
}

export const NAME_LABEL = 'agor-sandbox/name';
export const OWNER_LABEL = 'agor-sandbox/owner';

/** Where kubectl, or a cloud's login helper, finds its settings. None of these is itself a secret. */
export const LOGIN_VARIABLES =
  /^(KUBERNETES_SERVICE_(HOST|PORT)|AWS_(PROFILE|(DEFAULT_)?REGION|ROLE_ARN|\w+_FILE)|CLOUDSDK_CONFIG|GOOGLE_APPLICATION_CREDENTIALS|AZURE_CONFIG_DIR)$/;

const viewSchema = z.object({
  contexts: z.tuple([z.object({ name: z.string(), context: z.object({ namespace: optionalText }) })]),
});

export function kubectl({ program, flags }: Cluster, ...args: string[]): string[] {
  return [program, ...flags, ...args];
}

export function ask(cluster: Cluster, ...args: string[]): Promise<Result> {
  return run(kubectl(cluster, ...args), { env: { ...inheritedEnv(), ...cluster.env }, timeoutMs: 30_000 });
}

function withFlags(cluster: Cluster, context: string | undefined, namespace: string | undefined): Cluster {
  const flags = Object.entries({ context, namespace }).flatMap(([flag, value]) => (value ? `--${flag}=${value}` : []));
  return { ...cluster, flags };
}

/** The current context can change between a Job's start and its removal, so it is asked for once and then named. */
export async function findCluster({ kubeconfig, kubeContext, kubeNamespace, stateDir }: Settings): Promise<Cluster> {
  const program = which('kubectl');
  const env = { ...driverEnv({ variables: LOGIN_VARIABLES }), ...(kubeconfig && { KUBECONFIG: kubeconfig }) };
  const base = { program: program ?? 'kubectl', flags: [], env, owner: digest(realPath(stateDir)) };
  const given = withFlags(base, kubeContext, kubeNamespace);
  if (!program || (kubeContext && kubeNamespace)) return given;
  const { stdout } = await ask(given, 'config', 'view', '--minify', '--output=json');
  const [current] = viewSchema.safeParse(parseJson(stdout)).data?.contexts ?? [];
  // Inside a pod there is no context, and nothing to change.
  return current ? withFlags(base, current.name, kubeNamespace ?? current.context.namespace ?? 'default') : given;
}

/** Prints the name of each of our sandboxes that still has a Job or a pod. */
export function listArguments({ owner }: Cluster): string[] {
  const names = `{range .items[*]}{.metadata.labels.${NAME_LABEL}}{"\\n"}{end}`;
  return ['get', 'jobs,pods', `--selector=${OWNER_LABEL}=${owner}`, `--output=jsonpath=${names}`];
}

export function removalOf(cluster: Cluster, name: string, settings: Settings): Removal {
  const step = (...args: string[]) => quickStep(`kubectl ${args[0]}`, kubectl(cluster, ...args), settings);
  const selector = `--selector=${NAME_LABEL}=${name},${OWNER_LABEL}=${cluster.owner}`;
  return {
    steps: [
      step('delete', 'jobs', selector, '--wait=false'),
      step('wait', 'pods', selector, '--for=delete', '--timeout=8s'),
    ],
    list: step(...listArguments(cluster)),
    // Long enough for an API server to start again.
    retryMs: [500, 1000, 2000, 4000, 8000, 8000],
  };
}
