import type { Driver } from '../driver.ts';
import { explainFailedStart } from './failed-start.ts';
import { jailCall } from './jail.ts';
import { jailOf } from './jail-plan.ts';
import { openLocal } from './local.ts';

export const driver: Driver = {
  open: async (settings, usesUsai) => openLocal(driver, settings, usesUsai),
  isOnePerJob: true,
  channel: 'descriptor',
  hasFastMounts: true,
  jobStep: 'bwrap',
  callFor: jailCall,
  usaiAddress(plan) {
    const { usaiHost, usaiPort = 443 } = jailOf(plan);
    return usaiHost && `${usaiHost}:${usaiPort}`;
  },
  explainFailedStart: async (plan, what) => explainFailedStart(plan, what),
};
