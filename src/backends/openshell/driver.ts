import { join } from 'node:path';
import { type Check, caution, fault, ok } from '../../base/check.ts';
import { Exit, Failure } from '../../base/failure.ts';
import { driverEnv, inheritedEnv } from '../../base/host-env.ts';
import { which } from '../../base/paths.ts';
import { lastWords, run } from '../../base/spawn.ts';
import { guestDir } from '../../model/layout.ts';
import { containerProblems } from '../container.ts';
import type { Driver } from '../driver.ts';
import { gateOnly } from '../gate-only.ts';
import { writeTrusted } from '../trusted.ts';
import { listenOnBridge } from './bridge.ts';
import { GATEWAY_VARIABLES, planOpenShell } from './plan.ts';

const UNTRIED = 'the openshell backend is experimental, and has not been run against OpenShell itself.';
const FIND_OUT = '"agor-sandbox verify --backend openshell" shows whether it works here.';
const GATEWAY =
  'It needs a gateway on this host, whose Docker or Podman driver has enable_bind_mounts = true, ' +
  'and from 0.1 also allow_driver_config = true and resource_admission.enabled = false.';

async function checkGateway(program: string): Promise<Check> {
  const env = { ...inheritedEnv(), ...driverEnv(driver) };
  // The flag that shortens a list has another name from 0.1 on.
  const result = await run([program, 'sandbox', 'list', '--names'], { env, timeoutMs: 30_000 });
  return result.code === 0
    ? ok('gateway', 'it answers.')
    : fault('gateway', `it does not answer: ${lastWords(result, 2)}.`, GATEWAY);
}

export const driver: Driver = {
  async open(settings, usesUsai) {
    const program = which('openshell');
    const { common, usai, secrets } = gateOnly('openshell', settings, usesUsai);
    const missing = new Failure(
      Exit.setup,
      'openshell is not on PATH.',
      'Install it from github.com/NVIDIA/OpenShell.',
    );
    return {
      ...common,
      driver,
      spec: {
        secrets,
        trusted: [['openshell', program]],
        unseen: [["the backend's login", join(settings.home, '.config', 'openshell')]],
      },
      problems: [...(program ? [] : [missing]), ...containerProblems('openshell', settings), ...common.problems],
      notes: [],
      checkHost: async () => [
        caution('experimental', UNTRIED, `${GATEWAY} ${FIND_OUT}`),
        ...(program ? [await checkGateway(program)] : []),
      ],
      plan: (request) => planOpenShell(request, program ?? 'openshell', settings, usai),
    };
  },
  caveat: `${UNTRIED} ${FIND_OUT}`,
  variables: GATEWAY_VARIABLES,
  async checkCreated(plan) {
    writeTrusted(guestDir(plan.runDir));
    await listenOnBridge(plan);
  },
  // Its exec reads stdin to the end before the command starts, and takes at most 4 MiB.
  connect: async (_plan, { argv, env }) => ({ step: 'openshell sandbox exec', argv, env, carriesStdio: true }),
  explainFailedStart: async (_plan, what) =>
    new Failure(Exit.sandbox, what, `${GATEWAY} The image needs node on its PATH.`),
};
