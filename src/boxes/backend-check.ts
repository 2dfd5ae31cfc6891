import { asFailure, Exit, Failure } from '../base/failure.ts';
import { inheritedEnv } from '../base/host-env.ts';
import { lastWords } from '../base/spawn.ts';
import { type Lease, listLeases } from '../lease/lease.ts';
import type { Step } from '../model/plan.ts';
import { runStep } from '../model/step.ts';
import type { Entry } from './find.ts';
import type { Ending } from './store/boxes.ts';

const VANISHED: Ending = {
  reason: 'removed',
  failure: {
    exitCode: Exit.sandbox,
    what: 'the backend no longer has its sandbox.',
    fix: 'Stop it to free its slot.',
  },
};

async function namesFrom(list: Step, { env, plan }: Lease): Promise<string[] | Failure> {
  const result = await runStep(list, { env: { ...inheritedEnv(), ...env, ...plan?.env } }).catch(asFailure);
  if (result instanceof Failure) return result;
  if (result.code === 0) return result.stdout.split('\n').map((line) => line.trim());
  const what = `"${list.what}" failed, so the states shown are unconfirmed: ${lastWords(result, 2)}.`;
  return new Failure(Exit.sandbox, what, 'Run "agor-sandbox doctor".');
}

/** Asks the backend whether the sandboxes that read "running" exist. An error is never taken as proof that one is gone. */
export async function confirm(stateDir: string, entries: Entry[]): Promise<{ entries: Entry[]; troubles: Failure[] }> {
  const running = new Set(entries.filter(({ state }) => state === 'running').map(({ sandbox }) => sandbox));
  const open = () => listLeases(stateDir).leases.filter(({ name, closing }) => running.has(name) && !closing);
  const answers = new Map<string, string[] | Failure>();
  const missing = new Set<string>();
  for (const lease of open()) {
    const list = lease.plan?.remove?.list;
    if (!list) continue;
    const question = JSON.stringify([list.argv, lease.plan?.backend, lease.env]);
    const names = answers.get(question) ?? (await namesFrom(list, lease));
    answers.set(question, names);
    if (Array.isArray(names) && !names.includes(lease.plan?.remove?.listedAs ?? lease.name)) missing.add(lease.name);
  }
  // One that was stopped in the meantime is not lost.
  const lost = open().flatMap(({ name }) => (missing.has(name) ? name : []));
  return {
    entries: entries.map((box) => (lost.includes(box.sandbox) ? { ...box, state: 'lost', ending: VANISHED } : box)),
    troubles: [...answers.values()].filter((names) => names instanceof Failure),
  };
}
