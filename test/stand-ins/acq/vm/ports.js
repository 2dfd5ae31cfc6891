// Which of the host's loopback ports a sandbox's rules open.
import { existsSync, readFileSync } from 'node:fs';

export const PROXY_PORT = 3128;
const GROUPS = new Set('* any host dns public private loopback link-local meta multicast'.split(' '));

function parseRule(rule) {
  const [target, , port] = rule.replace(/^allow@/, '').split(':');
  return { target, port };
}

/** msb takes a name without a dot for a misspelt group. */
export const invalidMsbRule = (rules) =>
  rules.find((rule) => {
    const { target } = parseRule(rule);
    return !target.includes('.') && !GROUPS.has(target);
  });

const collect = (ports) => (ports.includes(undefined) ? 'all' : [...new Set(ports.map(Number))]);

export function msbHostPorts(rules) {
  const toHost = rules.map(parseRule).filter(({ target }) => ['host', 'any', '*'].includes(target));
  return collect(toHost.map(({ port }) => port));
}

export function sbxHostPorts(entries) {
  const toHost = entries.map((entry) => /^localhost(?::(\d+))?$/.exec(entry)).filter(Boolean);
  return collect(toHost.map((match) => match[1]));
}

function listeningPorts() {
  return ['/proc/net/tcp', '/proc/net/tcp6']
    .filter(existsSync)
    .flatMap((table) => [...readFileSync(table, 'utf8').matchAll(/:([0-9A-F]{4}) [0-9A-F]+:0000 0A /g)])
    .map((match) => Number.parseInt(match[1], 16));
}

export function reachablePorts({ hostPorts, extraPortsFile }) {
  if (hostPorts === 'all') return listeningPorts();
  if (hostPorts.length === 0 || !extraPortsFile || !existsSync(extraPortsFile)) return hostPorts;
  return [...hostPorts, ...JSON.parse(readFileSync(extraPortsFile, 'utf8'))];
}

/** The ports on which the guest's gateway address accepts connections. */
export const gatewayPorts = (spec) => (spec.backend === 'sbx' ? [PROXY_PORT] : reachablePorts(spec));
