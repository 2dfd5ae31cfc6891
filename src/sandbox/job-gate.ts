import { secretValues } from '../base/redact.ts';
import { authorityOf } from '../gate/certificate.ts';
import { lateForwards } from '../gate/forwards.ts';
import { secretsHandler } from '../gate/secrets-handler.ts';
import type { Plan } from '../model/plan.ts';
import { secretsIn } from '../model/plan.ts';
import { placeholderOf, readValue, valuesOf } from '../model/secrets.ts';
import { notOfHost } from '../net/host-trust.ts';
import { debug } from '../protocol/debug.ts';
import type { JobOptions } from './job-types.ts';

/** A job's own gate, so that its tokens die with it, and what its guest is told of that. */
export async function gateFor(plan: Plan, stateDir: string, job: Partial<JobOptions>) {
  const { gate } = plan;
  // A secret with no file is a variable of whoever starts the job, and they may lack it.
  const planned = (gate.secrets ?? []).filter((secret) => secret.file !== undefined || readValue(secret) !== '');
  const secrets = [...planned, ...(job.secrets ?? [])];
  const handlers = [...(job.handlers ?? []), secretsHandler(() => [...secrets, ...(job.held?.() ?? [])])];
  const hidden = [
    ...valuesOf([...secretsIn(plan), ...secrets]),
    ...secretValues(job.variables ?? {}),
    ...(job.hidden ?? []),
  ];
  const { say = debug, onEvent, quiet, approver } = job;
  const rules = [...gate.rules, ...(job.rules ?? [])];
  const authority = await authorityOf(stateDir);
  const ofTools = gate.authorities ? notOfHost(gate.authorities.map(({ file }) => file)) : [];
  return {
    options: { ...gate, rules, stateDir, handlers, hidden, say, onEvent, quiet, approver },
    env: Object.fromEntries(secrets.map(({ name }) => [name, placeholderOf(name)])),
    forwards: lateForwards(stateDir, gate),
    trust: [...ofTools, authority.cert].join('\n'),
  };
}
