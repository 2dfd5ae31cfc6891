import { Exit, Failure } from '../../base/failure.ts';
import { which } from '../../base/paths.ts';
import { hostCertificates, notBuiltIn } from '../../gate/trust.ts';
import type { Driver } from '../driver.ts';
import { openAcq } from './acq.ts';
import type { AcqPlan } from './acq-plan.ts';
import { requireSameFiles } from './same-files.ts';

function explainFailedStart(what: string): Failure {
  // msb starts a stopped VM for an exec, but then lacks the keys that acq gave it at the create.
  if (/host environment variable \w+ is not set/.test(what)) {
    const fix = 'What was written to the worktree is kept. Stop this box and create another, or send the prompt again.';
    return new Failure(Exit.sandbox, "the sandbox's VM has stopped, and cannot be started again.", fix);
  }
  return new Failure(Exit.sandbox, what, 'Run "agor-sandbox doctor". An image must have node on its PATH.');
}

export const driver: Driver = {
  open: (settings, usesUsai) => openAcq(driver, settings, usesUsai),
  isOnePerJob: false,
  channel: 'port',
  hasOwnWays: true,
  hasFastMounts: false,
  jobStep: 'acq exec',
  pinnedFlags({ acqBin }) {
    const found = acqBin.includes('/') ? undefined : which(acqBin);
    return found ? ['--acq-bin', found] : [];
  },
  carriesStdio: ({ realPipes, terminal }, { carriesShellStdio }: AcqPlan) =>
    carriesShellStdio === true && (realPipes === true || terminal !== undefined),
  checkCreated: ({ trialFolder }: AcqPlan) => trialFolder && requireSameFiles(trialFolder),
  callFor: async (_plan, { argv }) => ({ argv }),
  usaiAddress: () => undefined,
  missingAuthorities: () => notBuiltIn(hostCertificates()),
  explainFailedStart: async (_plan, what) => explainFailedStart(what),
};
