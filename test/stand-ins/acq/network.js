// From allow entries, the tier and the balanced list to the rules that the backend gets.
import { join } from 'node:path';
import { Failure, readIfThere } from './state.js';
import { msbHostPorts, sbxHostPorts } from './vm/ports.js';

const HOST = /^[\w.*-]+$/;

function skip(entry) {
  console.error(`acq: warning: skipped the network entry ${entry}`);
  return [];
}

/** The port is dropped, so `host:3030` in a kit opens every port of the host. */
function kitRule(entry) {
  const [host] = entry.split(':');
  return HOST.test(host) ? [`allow@${host}`] : skip(entry);
}

function balancedRule(line) {
  const entry = line.replace(/#.*/s, '').trim();
  if (!entry) return [];
  const [, name = entry, port] = /^(.*):(.*)$/.exec(entry) ?? [];
  const host = name.replace(/^(\*\*|crl\*)\./, '*.');
  const badPort = port && !(/^[1-9]\d*$/.test(port) && Number(port) <= 65535);
  if (!HOST.test(host) || /^\*\.[^.]*$/.test(host) || badPort) return skip(entry);
  return [port ? `allow@${host}:tcp:${port}` : `allow@${host}`];
}

function tierRules(tier, dir) {
  if (tier === 'strict') return ['allow@dns'];
  if (tier === 'open') {
    if (process.env.ACQ_NETWORK_TIER_CONFIRM_OPEN === '1') return [];
    throw new Failure('the open tier needs ACQ_NETWORK_TIER_CONFIRM_OPEN=1');
  }
  const file = process.env.ACQ_MSB_BALANCED_HOSTS_FILE || join(dir, 'acq.backends/msb-balanced-hosts.txt');
  const list = readIfThere(file);
  return list === undefined ? skip(`file ${file}`) : ['allow@dns', ...list.split('\n').flatMap(balancedRule)];
}

export function planNetwork({ state, backend }, entries) {
  if (backend === 'sbx') return { rules: entries, hostPorts: sbxHostPorts(entries) };
  const asked = process.env.ACQ_NETWORK_TIER?.toLowerCase();
  const tier = ['strict', 'open'].includes(asked) ? asked : 'balanced';
  const fromTier = tierRules(tier, state.dir);
  const rules = [...entries.flatMap(kitRule), ...fromTier];
  // acq asks for deny-by-default only along with the tier's rules, so a missing list drops that too.
  return { tier, rules, hostPorts: msbHostPorts(rules), deniesByDefault: fromTier.length > 0 };
}
