import { stringify } from 'yaml';
import { Exit, Failure } from '../../base/failure.ts';
import { DISCOVERY } from '../../gate/policy/decide.ts';
import type { Grant } from '../../gate/policy/grant.ts';
import { policyPort, type Service } from '../definitions.ts';

function endpointsOf(service: Service, grants: Grant[]): object[] {
  const port = policyPort(service);
  if (port === undefined) {
    const what = `service "${service.name}" has no port, and an OpenShell policy must name one.`;
    throw new Failure(Exit.usage, what, 'Give it a "port" in the services file.');
  }
  const discovery = DISCOVERY.map((path) => ({ method: 'GET', path }));
  const scopes = new Set([undefined, ...grants.map(({ written }) => written.path)]);
  return [...scopes].map((path) => {
    const own = grants.filter(({ written }) => written.path === path);
    const written = (kind: 'allow' | 'deny') => own.flatMap((grant) => grant[kind].map((rule) => rule.written));
    const allowed = [...(path === undefined ? discovery : []), ...written('allow')];
    const rules = [...new Map(allowed.map((allow) => [JSON.stringify(allow), { allow }])).values()];
    // OpenShell only logs a violation unless it is told to enforce, and it rejects an empty list.
    return {
      ...{ host: 'host.openshell.internal', port, path, protocol: 'rest', enforcement: 'enforce' },
      allow_encoded_slash: own.some((grant) => grant.written.allow_encoded_slash) || undefined,
      rules: rules.length > 0 ? rules : undefined,
      deny_rules: written('deny').length > 0 ? written('deny') : undefined,
    };
  });
}

/** The same rules for users who run `serve` beside an OpenShell sandbox, where there is no gateway. */
export function exportPolicy(services: Service[], policy: (name: string) => Grant[]): string {
  const entries = services.map((service) => [
    service.name,
    // A glob would let in any file of that name, one in /tmp too.
    {
      name: service.name,
      endpoints: endpointsOf(service, policy(service.name)),
      binaries: [{ path: '/usr/bin/curl' }],
    },
  ]);
  return stringify({ version: 1, network_policies: Object.fromEntries(entries) }, { aliasDuplicateObjects: false });
}
