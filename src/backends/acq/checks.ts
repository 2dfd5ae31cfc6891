import { lookup } from 'node:dns/promises';
import { constants } from 'node:fs';
import { BlockList, isIP } from 'node:net';
import { type Check, caution, failed, fault, guarded, ok } from '../../base/check.ts';
import { basicEnv, inheritedEnv } from '../../base/host-env.ts';
import { canUse, tryLstat } from '../../base/paths.ts';
import { run } from '../../base/spawn.ts';
import { within } from '../../base/time.ts';
import { quickStep, runStep } from '../../model/step.ts';
import { isThisHost, parseHostPort } from '../../net/hosts.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Backend } from '../driver.ts';
import { askVersion } from './acq.ts';
import { acqEnv } from './env.ts';

type AcqBackend = Backend & { program?: string };

/** The one that we have run. Earlier ones do not start with a read-only mount that root owns, such as a global npm package. */
const OLDEST_MSB = '0.6.18';

/** What msb drops from a DNS answer: private, shared, loopback, link-local and documentation ranges. */
const RESERVED = `0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.2.0/24
  192.168.0.0/16 198.51.100.0/24 203.0.113.0/24`;

function untried(backend: string, version = 'of an unknown version'): Check {
  const fix = `Run "agor-sandbox verify --backend ${backend}" to see that it works.`;
  return caution(backend, `${backend} ${version} is untried with agor-sandbox.`, fix);
}

function checkMsb(version: string | undefined): Check {
  const fix = `Install msb ${OLDEST_MSB}, or 0.7.3 or later.`;
  if (version === undefined) return fault('msb', 'acq cannot tell which msb is installed.', fix);
  if (version.localeCompare(OLDEST_MSB, 'en', { numeric: true }) < 0)
    return fault('msb', `msb ${version} does not start with our mounts.`, fix);
  if (/^0\.7\.[012]$/.test(version)) return fault('msb', `msb ${version} is one that today's acq refuses.`, fix);
  return version === OLDEST_MSB ? ok('msb', `msb ${version} is installed.`) : untried('msb', version);
}

/** acq has no version number, so it is known by how it answers. */
async function checkVersions(program: string, backend: string, settings: Settings): Promise<Check[]> {
  const { cloneDir, backend: reported, backendVersion } = await askVersion(program, settings);
  const list = quickStep('acq ls', [program, 'ls', '-q'], settings);
  const lists = (await runStep(list, { env: { ...inheritedEnv(), ...acqEnv(backend) } })).code === 0;
  const own = reported ? [backend === 'msb' ? checkMsb(backendVersion) : untried(backend, backendVersion)] : [];
  if (cloneDir && reported && lists) return [ok('acq', `it is the shell script in ${cloneDir}.`), ...own];
  const sign = cloneDir && reported ? '"acq ls -q" fails' : '"acq version" names no clone dir and backend';
  const fix = `Check that ${backend} runs. Then use acq's shell script, or upgrade agor-sandbox.`;
  return [fault('acq', `this is not an acq that this version knows: ${sign}.`, fix), ...own];
}

/** On msb such a name does not resolve in the guest, and nothing there says why. */
async function checkAllowedNames({ allow }: Settings): Promise<Check[]> {
  const reserved = new BlockList();
  for (const [network = '', bits] of RESERVED.split(/\s+/).map((range) => range.split('/'))) {
    reserved.addSubnet(network, Number(bits));
  }
  const hosts = allow.flatMap((entry) => parseHostPort(entry)?.host ?? []);
  const names = hosts.filter((host) => /^\w.*\./.test(host) && !isIP(host) && !isThisHost(host));
  const check = async (name: string) => {
    const found = await within(
      5000,
      lookup(name, { all: true, family: 4 }).catch(() => []),
    );
    const closed = (found ?? [])
      .map(({ address }) => address)
      .filter((ip) => reserved.check(ip) && !allow.includes(ip));
    if (closed.length === 0) return [];
    const observed = `${name} resolves to a private address (${closed.join(', ')}), so msb hides it from the guest.`;
    const flags = closed.map((address) => `--allow ${address}`).join(' ');
    return caution('allowed hosts', observed, `Add ${flags}, with no port. That opens every port there.`);
  };
  return (await Promise.all(names.map(check))).flat();
}

const quickly = () => ({ env: basicEnv(), timeoutMs: 10_000 });

async function checkVirtualisation(): Promise<Check> {
  const name = 'virtualisation';
  const orLocal = 'Otherwise use --backend local.';
  if (process.platform === 'darwin') {
    const supported = (await run(['/usr/sbin/sysctl', '-n', 'kern.hv_support'], quickly())).stdout.trim() === '1';
    return supported
      ? ok(name, 'the hypervisor is available.')
      : fault(name, 'this Mac has no hypervisor.', 'Run Agor outside a VM.');
  }
  if (!tryLstat('/dev/kvm'))
    return fault(
      name,
      '/dev/kvm does not exist, so no VM can boot.',
      `Turn on hardware or nested virtualisation. ${orLocal}`,
    );
  if (canUse('/dev/kvm', constants.R_OK | constants.W_OK)) return ok(name, '/dev/kvm is usable.');
  return fault(
    name,
    'this user cannot open /dev/kvm.',
    `Run "sudo usermod -aG kvm $USER", and log in again. ${orLocal}`,
  );
}

/** acq checks a kit file's mode with an interval expression, which Debian 12's mawk lacks. */
async function checkAwk(): Promise<Check[]> {
  const { code } = await run(['awk', 'BEGIN { exit !("0644" ~ /^[0-7]{3,4}$/) }'], quickly());
  const observed = "this host's awk makes acq skip kit files, so OpenCode would get no USAi settings.";
  return [
    code === 0 ? ok('awk', "it can read acq's kits.") : fault('awk', observed, 'Run "sudo apt-get install -y gawk".'),
  ];
}

async function checkGlobalKey(backend: AcqBackend): Promise<Check[]> {
  if (backend.key !== undefined || backend.problems.length > 0) return [];
  const missing = await backend.secretStore?.findMissingKey();
  if (!missing) return [ok('key', "acq's global USAi key is used.")];
  const isNeeded = backend.name !== 'msb';
  return [
    isNeeded
      ? failed('key', missing)
      : caution('key', 'there is no USAi key, which OpenCode and boxes need.', missing.fix),
  ];
}

async function checkOtherSecrets(backend: AcqBackend): Promise<Check[]> {
  const unnamed = await backend.secretStore?.findUnnamed();
  return unnamed ? [failed('acq secrets', unnamed)] : [];
}

export async function checkAcq(backend: AcqBackend, settings: Settings): Promise<Check[]> {
  const { program, name } = backend;
  const host = [await checkVirtualisation(), ...(await checkAwk())];
  if (program === undefined) return host;
  return [
    ok('backend', `acq at ${program} uses ${name}.`),
    ...host,
    ...(await guarded('key', () => checkGlobalKey(backend))),
    ...(await guarded('acq secrets', () => checkOtherSecrets(backend))),
    ...(await guarded('acq', () => checkVersions(program, name, settings))),
    ...(name === 'msb' ? await checkAllowedNames(settings) : []),
  ];
}
