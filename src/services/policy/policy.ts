import { isIP } from 'node:net';
import * as z from 'zod/mini';
import { isThisHost } from '../../net/hosts.ts';
import { policyPort, urlVariable } from '../definitions.ts';
import { readDocument } from '../document.ts';
import { compileGrant, type Grant } from './grant.ts';
import { withJobReading } from './jobs.ts';
import { policySchema, type WrittenEndpoint } from './schema.ts';

type Named = Parameters<typeof policyPort>[0];

interface Entry {
  key: string;
  source: string;
  endpoint: WrittenEndpoint;
}

export interface LoadedPolicy {
  /** All that the policy says about one service. */
  policy(name: string): Grant[];
  /** What only OpenShell acts on, as it was written: the other sections, and the entries for no service. */
  rest: { sections: object; entries: object };
  /** The programs that the policy names for one service. */
  binaries(name: string): unknown[];
  warnings: string[];
}

/** The entries with every key that they were written with. */
const asWritten = z.object({ network_policies: z.nullish(z.record(z.string(), z.unknown())) });

/** Policies for OpenShell name the host by an alias or by its address. */
function isOnHost({ endpoint: { host } }: Entry): boolean {
  return host === undefined || isThisHost(host) || /^host\.\w+\.internal$/.test(host) || isIP(host) !== 0;
}

function portsOf({ endpoint: { port, ports = [] } }: Entry): number[] {
  return port === undefined ? ports : [port, ...ports];
}

/** An entry under the service's name may also open other servers, and their rules must not become the service's. */
function entriesFor(service: Named, entries: Entry[], takenPorts: (number | undefined)[]): Entry[] {
  const port = policyPort(service) ?? 0;
  const byPort = entries.filter((entry) => isOnHost(entry) && portsOf(entry).includes(port));
  const named = entries.filter(({ key }) => urlVariable(key) === urlVariable(service.name));
  const isAnothers = (entry: Entry) => isOnHost(entry) && portsOf(entry).some((each) => takenPorts.includes(each));
  const closest = [
    named.filter((entry) => portsOf(entry).length === 0 || portsOf(entry).includes(port)).filter(isOnHost),
    named.filter((entry) => isOnHost(entry) && !isAnothers(entry)),
    named.filter((entry) => !isAnothers(entry)),
  ];
  return [...new Set([...(closest.find((found) => found.length > 0) ?? []), ...byPort])];
}

function remarks({ source, endpoint }: Entry): string[] {
  const { protocol = 'rest', access, rules, deny_rules: denials, enforcement } = endpoint;
  if (protocol !== 'rest') return [`${source} allows nothing, because only protocol rest is supported.`];
  if (!access && !rules && !denials) return [`${source} allows nothing. Give it "rules" or "access".`];
  return enforcement === 'audit' ? [`${source} asks for audit, but is enforced.`] : [];
}

/** Reads a policy in OpenShell's format, and sorts its endpoints by service. With no file, nothing is allowed. */
export function policyFor(file: string | undefined, services: Named[]): LoadedPolicy {
  if (file === undefined) {
    const warning = 'no --policy is set, so every call to a service is denied. Name a file, full-access or restricted.';
    return { policy: () => [], rest: { sections: {}, entries: {} }, binaries: () => [], warnings: [warning] };
  }
  const fix = 'See docs/reference/services.md#policies, and the examples in kits/policies.';
  const { version: _, network_policies: written, ...sections } = readDocument('policy', file, policySchema, fix);
  const entries = Object.entries(written ?? {}).flatMap(([key, { endpoints }]) =>
    endpoints.map((endpoint, index) => ({ key, endpoint, source: `${key}.endpoints[${index}]` })),
  );
  const ports = services.map(policyPort);
  const matched = new Map(services.map((service) => [service.name, entriesFor(service, entries, ports)]));
  const used = [...new Set([...matched.values()].flat())];
  const ignored = new Set([
    ...Object.keys(sections),
    ...(Object.values(written ?? {}).some(({ binaries }) => binaries !== undefined) ? ['binaries'] : []),
    ...used.flatMap(({ endpoint }) => endpoint.ignored),
  ]);
  const hosts = new Set(
    entries.flatMap((entry) => (used.includes(entry) || isOnHost(entry) ? [] : entry.endpoint.host)),
  );
  const warnings = [
    ...(ignored.size > 0 ? [`these parts are not enforced: ${[...ignored].join(', ')}.`] : []),
    ...(hosts.size > 0 ? [`a policy opens no host, so use --allow for ${[...hosts].join(', ')}.`] : []),
    ...used.flatMap(remarks),
    ...[...matched].flatMap(([name, found]) =>
      found.length > 0 ? [] : `nothing matches service "${name}" by key or port, so every call to it is denied.`,
    ),
  ];
  const keysOf = (found: Entry[] = []) => [...new Set(found.map(({ key }) => key))];
  const others = Object.entries(readDocument('policy', file, asWritten, fix).network_policies ?? {}).filter(
    ([key]) => !keysOf(used).includes(key),
  );
  return {
    policy(name) {
      const grants = (matched.get(name) ?? []).map(({ endpoint, source }) => compileGrant(endpoint, source));
      return services.some((service) => service.name === name && 'argv' in service)
        ? grants
        : withJobReading(name, grants);
    },
    rest: { sections, entries: Object.fromEntries(others) },
    binaries: (name) => keysOf(matched.get(name)).flatMap((key) => written?.[key]?.binaries ?? []),
    warnings: warnings.map((warning) => `in ${file}, ${warning}`),
  };
}
