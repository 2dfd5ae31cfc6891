import { Exit, Failure } from '../../base/failure.ts';
import type { Driver } from '../driver.ts';
import { openAcq } from './acq.ts';
import { requireSameFiles } from './same-files.ts';

export const acqDriver: Driver = {
  open: (settings, usesUsai) => openAcq(acqDriver, settings, usesUsai),
  isOnePerJob: false,
  hasChannel: false,
  hasFastMounts: false,
  jobStep: 'acq exec',
  checkCreated: ({ trialFolder }) => trialFolder && requireSameFiles(trialFolder),
  callFor: async (_plan, { argv }) => ({ argv }),
  needsKey: () => false,
  explainFailedStart: async (_plan, what) =>
    new Failure(Exit.sandbox, what, 'Run "agor-sandbox doctor". An image must have node on its PATH.'),
};
