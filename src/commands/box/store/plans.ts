import { join } from 'node:path';
import { makePrivateDir, writeAtomic } from '../../../base/files.ts';
import { readRecord } from '../../../base/record.ts';
import { idsIn, type Listing, readEach, storeFolder } from './folders.ts';

/** What a fanout asked for. It never changes: how far it has come is read from its boxes. */
export interface Plan {
  version: 1;
  id: string;
  directory: string;
  /** The commit that every branch starts from. */
  base: string;
  command: string[];
  maxActive: number;
  boxIds: string[];
  createdAt: string;
}

export function planFile(stateDir: string, id: string): string {
  return join(storeFolder(stateDir, 'plans'), `${id}.json`);
}

export function readPlan(stateDir: string, id: string): Plan | undefined {
  const isWhole = (plan: Partial<Plan>) => plan.id === id && Array.isArray(plan.boxIds) && Array.isArray(plan.command);
  return readRecord<Plan>(planFile(stateDir, id), 1, isWhole);
}

export function writePlan(stateDir: string, plan: Plan): void {
  makePrivateDir(storeFolder(stateDir, 'plans'));
  writeAtomic(planFile(stateDir, plan.id), JSON.stringify(plan));
}

/** Newest first. */
export function listPlans(stateDir: string): Listing<Plan> {
  return readEach(idsIn(storeFolder(stateDir, 'plans'), 'plan'), (id) => readPlan(stateDir, id));
}
