import { Exit, Failure } from '../../base/failure.ts';
import { which } from '../../base/paths.ts';
import { hostCertificates, notBuiltIn } from '../../gate/trust.ts';
import type { Driver } from '../driver.ts';
import { openAcq } from './acq.ts';
import type { AcqPlan } from './acq-plan.ts';
import { requireSameFiles } from './same-files.ts';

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
  explainFailedStart: async (_plan, what) =>
    new Failure(Exit.sandbox, what, 'Run "agor-sandbox doctor". An image must have node on its PATH.'),
};
