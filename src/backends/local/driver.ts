import type { Driver } from '../driver.ts';
import { makeCgroup } from './cgroup.ts';
import { explainFailedStart } from './failed-start.ts';
import { jailCall } from './jail.ts';
import { jailOf } from './jail-plan.ts';
import { openLocal } from './local.ts';

export const driver: Driver = {
  open: async (settings, usesUsai) => openLocal(driver, settings, usesUsai),
  checkCreated: (plan) => makeCgroup(jailOf(plan).cgroup, plan.name),
  // A guest can read the variables of its jail's first process, so that gets none.
  connect: async (plan, job) => ({ ...(await jailCall(plan, job)), step: 'bwrap', env: {}, holdsJob: true }),
  explainFailedStart: async (plan, what) => explainFailedStart(plan, what),
};
