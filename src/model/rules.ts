import { Exit, Failure } from '../base/failure.ts';
import { formatHostPort, type HostPort, isThisHost, parseHostPort } from '../net/hosts.ts';
import type { Secret } from './secrets.ts';

/** What one sandbox may reach, besides the rules of `agor-sandbox allow`. Entries are HOST[:PORT]. */
export interface GatePlan {
  rules: string[];
  /** Those of `--ask`. */
  ask?: string[];
  /** The daemon and the services. Their addresses may be the host's own, whatever their names. */
  servers: string[];
  /** USAi, where the gate holds its key. That is a server too, but one that the host's proxy may lead to. */
  keyHosts?: string[];
  /** The daemon's addresses, which no rule opens. A task's filter answers there, and nothing else does. */
  closed?: string[];
  /** The names by which `allow --repo` can mean this sandbox's repository. */
  repos: string[];
  /** The worktree whose app it reaches at localhost. */
  appIn?: string;
  /** Hosts for which the backend may put in a secret of its own, so that the guest tries its way first. */
  direct?: string[];
  /** What the backend opens by itself. The gate carries that only for a host that has a handler. */
  alsoOpen?: string[];
  secrets?: Secret[];
  usai?: UsaiPlan;
  authorities?: ToolAuthority[];
}

/** A file of authorities that only git or a package manager was told of. The gate trusts it for that tool's hosts. */
export interface ToolAuthority {
  file: string;
  hosts: string[];
}

/** What `--usai-for` asks of the gate. */
export interface UsaiPlan {
  /** The vendors' APIs, which the gate plays and never dials. */
  hosts: string[];
  url: string;
  model?: string;
  key: Secret;
}

/** Whether a rule would open more of this host's loopback than one port. A wildcard can stand for an address too. */
export function opensLoopback({ host, port }: HostPort): boolean {
  if (/^\*\.(.*\.)?\d+$/.test(host)) return true;
  return port === undefined && (isThisHost(host) || /^(127|0)\.[\d.]+$|^\[::ffff:(7f\w\w|0):\w+\]$/.test(host));
}

export function refuseIfOpensLoopback(rule: HostPort): void {
  if (!opensLoopback(rule)) return;
  const fix = `Name one address and one port, as in ${rule.host.replace('*', '127')}:5432.`;
  throw new Failure(Exit.refused, `allowing ${formatHostPort(rule)} would open every port of this host.`, fix);
}

function covers(rule: HostPort, { host, port }: Required<HostPort>): boolean {
  if (opensLoopback(rule) || (rule.port !== undefined && rule.port !== port)) return false;
  if (rule.host.startsWith('*.')) return host.endsWith(rule.host.slice(1));
  return isThisHost(rule.host) ? isThisHost(host) : rule.host === host;
}

export function findRule(rules: string[], target: Required<HostPort>): string | undefined {
  return rules.find((text) => {
    const rule = parseHostPort(text);
    return rule !== undefined && covers(rule, target);
  });
}

/** Reads what a guest asked for. */
export function parseTarget(asked: string, defaultPort?: number): Required<HostPort> | undefined {
  const text = defaultPort === undefined || /:\d+$/.test(asked) ? asked : `${asked}:${defaultPort}`;
  const isPlain = /^([\w.-]{1,253}|\[[\da-f:.]{2,45}\]):\d+$/i.test(text) && URL.canParse(`http://${text}`);
  const target = isPlain ? parseHostPort(text.replace('.:', ':')) : undefined;
  return target?.port === undefined ? undefined : { host: target.host, port: target.port };
}
