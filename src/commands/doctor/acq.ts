import { lookup } from 'node:dns/promises';
import { BlockList, isIP } from 'node:net';
import { text } from 'node:stream/consumers';
import { askVersion } from '../../backends/acq/acq.ts';
import { quickStep } from '../../backends/acq/acq-plan.ts';
import { openBackend } from '../../backends/backends.ts';
import { isThisHost, parseHostPort } from '../../base/hosts.ts';
import { Log } from '../../base/log.ts';
import { runsAgor } from '../../base/node.ts';
import { within } from '../../base/time.ts';
import { takeLease } from '../../lease/owner.ts';
import { planSandbox } from '../../sandbox/compose.ts';
import { createSandbox } from '../../sandbox/create.ts';
import { inheritedEnv } from '../../sandbox/host-env.ts';
import { startJob } from '../../sandbox/job.ts';
import { planJob } from '../../sandbox/job-plan.ts';
import { sandboxName } from '../../sandbox/layout.ts';
import { runStep } from '../../sandbox/step.ts';
import type { Settings } from '../../settings/settings.ts';
import { type Check, caution, failed, fault, ok } from './check.ts';

/** Earlier ones do not start with a read-only mount that root owns, such as a global npm package. */
const OLDEST_MSB = '0.6.18';

/** What msb drops from a DNS answer: private, shared, loopback, link-local and documentation ranges. */
const RESERVED = `0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.2.0/24
  192.168.0.0/16 198.51.100.0/24 203.0.113.0/24`;

function checkMsb(version: string | undefined): Check {
  const fix = `Install msb ${OLDEST_MSB}, or 0.7.3 or later.`;
  if (version === undefined) return fault('msb', 'acq cannot tell which msb is installed.', fix);
  if (version.localeCompare(OLDEST_MSB, 'en', { numeric: true }) < 0)
    return fault('msb', `msb ${version} does not start with our mounts.`, fix);
  if (/^0\.7\.[012]$/.test(version)) return fault('msb', `msb ${version} is one that today's acq refuses.`, fix);
  return ok('msb', `msb ${version} is installed.`);
}

/** acq has no version number, so it is known by how it answers. */
export async function checkVersions(program: string, backend: string, settings: Settings): Promise<Check[]> {
  const { cloneDir, backend: reported, backendVersion } = await askVersion(program, settings);
  const list = quickStep('acq ls', [program, 'ls', '-q'], settings);
  const lists = (await runStep(list, { env: { ...inheritedEnv(), ACQ_BACKEND: backend } })).code === 0;
  const own = backend === 'msb' && reported ? [checkMsb(backendVersion)] : [];
  if (cloneDir && reported && lists) return [ok('acq', `it is the shell script in ${cloneDir}.`), ...own];
  const sign = cloneDir && reported ? '"acq ls -q" fails' : '"acq version" names no clone dir and backend';
  const fix = `Check that ${backend} runs. Then use acq's shell script (ACQ_IMPL=bash, if it has two), or upgrade agor-sandbox.`;
  return [fault('acq', `this is not an acq that this version knows: ${sign}.`, fix), ...own];
}

/** On msb such a name does not resolve in the guest, and nothing there says why. */
export async function checkAllowedNames({ allow }: Settings): Promise<Check[]> {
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

/** Makes a sandbox with nothing in it, which also shows whether files look the same on both sides. */
export async function checkImage(given: Settings): Promise<Check> {
  const settings = { ...given, mount: [] };
  const backend = await openBackend(settings, { usesUsai: false });
  const plan = planSandbox(settings, backend, { name: sandboxName(settings.prefix, undefined) });
  const lease = await takeLease(settings.stateDir, { name: plan.name, kind: 'task' });
  await createSandbox(lease, plan, backend.key, new Log());
  let printed = Promise.resolve('');
  const running = await startJob(lease, plan, planJob(plan, 'doctor', ['node', '--version'], {}), {
    stdout: (stream) => {
      printed = text(stream);
    },
    stderr: (stream) => stream.resume(),
    say: () => {},
  });
  const { failure } = await running.ended;
  if (failure) return failed('image', failure);
  const version = (await printed).trim().replace(/^v/, '');
  if (runsAgor(version)) return ok('image', `a sandbox starts, and has Node ${version}.`);
  const observed = `the image has Node ${version}, and Agor's executor needs 22.12 or later.`;
  return fault('image', observed, 'Name another with --image; docs/backends.md has a recipe.');
}
