import { stringify } from 'yaml';
import { Exit, Failure } from '../../base/failure.ts';
import { acrossDots } from '../../base/glob.ts';
import { policyPort, type Service } from '../definitions.ts';
import { OPEN_ROUTES } from './decide.ts';
import type { Grant } from './grant.ts';
import type { LoadedPolicy } from './policy.ts';
import type { WrittenRule } from './schema.ts';

/** A glob would let in any file of that name, one in /tmp too. */
const DEFAULT_BINARIES = [{ path: '/usr/bin/curl' }];

function exportRule({ query, ...rule }: WrittenRule): WrittenRule {
  const matchers = Object.entries(query ?? {}).map(([name, matcher]) => [
    name,
    typeof matcher === 'string' ? acrossDots(matcher) : { any: matcher.any.map(acrossDots) },
  ]);
  return { ...rule, query: query && Object.fromEntries(matchers) };
}

function endpointsOf(service: Service, grants: Grant[]): object[] {
  const port = policyPort(service);
  if (port === undefined) {
    const what = `service "${service.name}" has no port, and an OpenShell policy must name one.`;
    throw new Failure(Exit.usage, what, 'Give it a "port" in the services file.');
  }
  const open = OPEN_ROUTES.map((path) => ({ method: 'GET', path }));
  const scopes = new Set([undefined, ...grants.map(({ written }) => written.path)]);
  return [...scopes].map((path) => {
    const own = grants.filter(({ written }) => written.path === path);
    const written = (kind: 'allow' | 'deny') =>
      own.flatMap((grant) => grant[kind].map((rule) => exportRule(rule.written)));
    const allowed = [...(path === undefined ? open : []), ...written('allow')];
    const rules = [...new Map(allowed.map((allow) => [JSON.stringify(allow), { allow }])).values()];
    // OpenShell only logs a violation unless it is told to enforce, and it rejects an empty list.
    return {
      host: 'host.openshell.internal',
      port,
      path,
      protocol: 'rest',
      enforcement: 'enforce',
      allow_encoded_slash: own.some((grant) => grant.written.allow_encoded_slash) || undefined,
      rules: rules.length > 0 ? rules : undefined,
      deny_rules: written('deny').length > 0 ? written('deny') : undefined,
    };
  });
}

/** The same rules for users who run `serve` beside an OpenShell sandbox, where there is no gateway. */
export function exportPolicy(services: Service[], { policy, binaries, rest }: LoadedPolicy): string {
  const entries = services.map((service) => {
    const { name } = service;
    const programs = binaries(name).length > 0 ? binaries(name) : DEFAULT_BINARIES;
    return [name, { name, endpoints: endpointsOf(service, policy(name)), binaries: programs }];
  });
  const policies = { ...rest.entries, ...Object.fromEntries(entries) };
  return stringify({ version: 1, ...rest.sections, network_policies: policies }, { aliasDuplicateObjects: false });
}
