import { Exit, Failure } from '../../base/failure.ts';
import { inheritedEnv } from '../../base/host-env.ts';
import type { Say } from '../../base/output.ts';
import { which } from '../../base/paths.ts';
import type { Plan } from '../../model/plan.ts';
import { runStep } from '../../model/step.ts';
import { hostCertificates, notBuiltIn } from '../../net/host-trust.ts';
import type { Driver } from '../driver.ts';
import { openAcq } from './acq.ts';
import { acqPlanOf } from './acq-plan.ts';
import { findDamage } from './same-files.ts';

function explainFailedStart(what: string): Failure {
  // msb starts a stopped VM for an exec, but then lacks the keys that acq gave it at the create.
  if (/host environment variable \w+ is not set/.test(what)) {
    const fix = 'What was written to the worktree is kept. Stop this box and create another, or send the prompt again.';
    return new Failure(Exit.sandbox, "the sandbox's VM has stopped, and cannot be started again.", fix);
  }
  return new Failure(Exit.sandbox, what, 'Run "agor-sandbox doctor". An image must have node on its PATH.');
}

/** acq can exit 0 after its backend has failed to create, as when it cannot pull the image. */
async function requireListed({ name, remove, env }: Plan, said: string): Promise<void> {
  const listed = remove && (await runStep(remove.list, { env: { ...inheritedEnv(), ...env } }));
  if (listed?.code !== 0 || listed.stdout.split('\n').includes(name)) return;
  const fix = 'Run "agor-sandbox doctor", and "agor-sandbox logs" for all that it printed.';
  throw new Failure(Exit.sandbox, `"acq create" made no sandbox: ${said}.`, fix);
}

async function checkCreated(plan: Plan, _say: Say, said: string): Promise<void> {
  const { trialFolder } = acqPlanOf(plan);
  const damage = trialFolder && findDamage(trialFolder);
  if (!damage) return;
  await requireListed(plan, said);
  throw damage;
}

export const driver: Driver = {
  open: (settings, usesUsai) => openAcq(driver, settings, usesUsai),
  pinnedFlags({ acqBin }) {
    const found = acqBin.includes('/') ? undefined : which(acqBin);
    return found ? ['--acq-bin', found] : [];
  },
  checkCreated,
  connect: async (plan, { argv, env, isFromShell }) => ({
    step: 'acq exec',
    argv,
    env,
    carriesStdio: isFromShell && acqPlanOf(plan).carriesShellStdio,
  }),
  missingAuthorities: () => notBuiltIn(hostCertificates()),
  explainFailedStart: async (_plan, what) => explainFailedStart(what),
};
