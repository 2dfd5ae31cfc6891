import { join } from 'node:path';
import * as z from 'zod/mini';
import { makePrivateDir, writeAtomic } from '../../base/files.ts';
import { readRecord, textList } from '../../base/record.ts';
import { idsIn, type Listing, readEach, storeFolder } from './folders.ts';

const planSchema = z.object({
  version: z.literal(1),
  id: z.string(),
  directory: z.string(),
  /** The commit that every branch starts from. */
  base: z.string(),
  command: textList,
  maxActive: z.number(),
  boxIds: textList,
  createdAt: z.string(),
});

/** What a fanout asked for. It never changes: how far it has come is read from its boxes. */
export type FanoutPlan = z.infer<typeof planSchema>;

export function planFile(stateDir: string, id: string): string {
  return join(storeFolder(stateDir, 'plans'), `${id}.json`);
}

export function readPlan(stateDir: string, id: string): FanoutPlan | undefined {
  return readRecord(planFile(stateDir, id), planSchema, { isRight: (plan) => plan.id === id });
}

export function writePlan(stateDir: string, plan: FanoutPlan): void {
  makePrivateDir(storeFolder(stateDir, 'plans'));
  writeAtomic(planFile(stateDir, plan.id), JSON.stringify(plan));
}

/** Newest first. */
export function listPlans(stateDir: string): Listing<FanoutPlan> {
  return readEach(idsIn(storeFolder(stateDir, 'plans'), 'plan'), (id) => readPlan(stateDir, id));
}
