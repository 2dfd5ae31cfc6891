import { mayAllow } from './decide.ts';
import { compileGrant, type Grant } from './grant.ts';

/** For each of our own servers, the routes that start a job and those that read one. */
const JOB_ROUTES = new Map([
  ['builder', { starts: ['/build', '/push'], reads: ['/jobs/*', '/jobs/*/log'] }],
  ['provisioner', { starts: ['/repo/provision'], reads: ['/repo/status/*'] }],
]);

/** Whoever may start a job may read it, unless a deny rule says otherwise. A server has only one sandbox's jobs. */
export function withJobReading(name: string, grants: Grant[]): Grant[] {
  const { starts = [], reads = [] } = JOB_ROUTES.get(name) ?? {};
  const missing = reads.filter((path) => !mayAllow(grants, 'GET', path));
  if (missing.length === 0 || !starts.some((path) => mayAllow(grants, 'POST', path))) return grants;
  const rules = missing.map((path) => ({ allow: { method: 'GET', path } }));
  return [...grants, compileGrant({ rules, ignored: [] }, 'reading-its-own-jobs')];
}

export function hidesJobs(name: string, grants: Grant[]): boolean {
  const [status] = JOB_ROUTES.get(name)?.reads ?? [];
  return status !== undefined && !mayAllow(grants, 'GET', status);
}
