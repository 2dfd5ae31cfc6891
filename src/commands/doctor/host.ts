import { accessSync, constants, statfsSync } from 'node:fs';
import { checkGlobalKey } from '../../backends/acq/acq.ts';
import { checkNamespaces } from '../../backends/local/namespaces.ts';
import { findNode } from '../../base/node.ts';
import { ancestors, realPath, tryLstat, which } from '../../base/paths.ts';
import { isAlive } from '../../base/processes.ts';
import { quoteWord } from '../../base/shell.ts';
import { run } from '../../base/spawn.ts';
import { listLeases } from '../../lease/lease.ts';
import { basicEnv } from '../../sandbox/host-env.ts';
import type { Backend } from '../../sandbox/plan.ts';
import type { Settings } from '../../settings/settings.ts';
import { type Check, caution, failed, fault, ok } from './check.ts';

const LEAST_FREE_BYTES = 100 * 1024 * 1024;
const quickly = () => ({ env: basicEnv(), timeoutMs: 10_000 });

function canUse(path: string, mode: number): boolean {
  try {
    accessSync(path, mode);
    return true;
  } catch {
    return false;
  }
}

export function checkNode(): Check {
  const { path, version, runsAgor } = findNode();
  if (runsAgor) return ok('node', `the executor runs on Node ${version} at ${path}.`);
  const fix = 'Put the Node that runs Agor on PATH, and run "agor-sandbox init" again.';
  return fault('node', `Agor's executor needs Node 22.12 or later, but only ${version} was found.`, fix);
}

export function checkBackend(backend: Backend): Check[] {
  const problems = backend.problems.map((problem) =>
    failed(problem === backend.keyProblem ? 'key' : 'backend', problem),
  );
  const found = backend.program
    ? `acq at ${backend.program} uses ${backend.name}.`
    : 'local: bubblewrap, socat and ripgrep are installed.';
  return problems.some(({ name }) => name === 'backend') ? problems : [ok('backend', found), ...problems];
}

export async function checkVirtualisation(backend: Backend): Promise<Check> {
  const name = 'virtualisation';
  const orLocal = 'Otherwise use --backend local.';
  if (backend.name === 'local') {
    const bwrap = which('bwrap');
    const forbidden = bwrap && (await checkNamespaces(bwrap));
    if (!bwrap)
      return caution(name, 'user namespaces cannot be tried without bubblewrap.', 'Install it, and run doctor again.');
    return forbidden
      ? failed(name, forbidden)
      : ok(name, "user namespaces work. The local backend shares the host's kernel.");
  }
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
export async function checkAwk(backend: Backend): Promise<Check[]> {
  if (backend.name === 'local') return [];
  const { code } = await run(['awk', 'BEGIN { exit !("0644" ~ /^[0-7]{3,4}$/) }'], quickly());
  const observed = "this host's awk makes acq skip kit files, so OpenCode would get no USAi settings.";
  return [
    code === 0 ? ok('awk', "it can read acq's kits.") : fault('awk', observed, 'Run "sudo apt-get install -y gawk".'),
  ];
}

export async function checkKey(backend: Backend, settings: Settings): Promise<Check[]> {
  const file = settings.usaiKeyFile;
  if (backend.key !== undefined && file !== undefined) {
    const isPrivate = ((tryLstat(realPath(file))?.mode ?? 0) & 0o077) === 0;
    const observed = `each sandbox gets the key in ${file}. USAi keys last seven days.`;
    return [
      isPrivate
        ? ok('key', observed)
        : caution('key', `other users can read ${file}.`, `Run "chmod 600 ${quoteWord(file)}".`),
    ];
  }
  if (backend.problems.length > 0) return [];
  if (backend.name === 'local') {
    const observed = backend.key
      ? "the key comes from USAI_API_KEY, which the daemon's environment must have too."
      : 'there is no USAi key, which only OpenCode needs.';
    return [caution('key', observed, 'Save it in a file, and name that with --usai-key-file.')];
  }
  const missing = await checkGlobalKey(backend, settings);
  const fix =
    backend.name === 'msb'
      ? 'Use --usai-key-file to keep them out.'
      : 'Remove those that agents must not use with "acq secret rm -g".';
  if (missing && backend.name === 'msb')
    return [caution('key', 'there is no USAi key, which OpenCode and boxes need.', missing.fix)];
  return [missing ? failed('key', missing) : caution('key', backend.notes.join(' '), fix)];
}

export function checkStateFolder({ stateDir }: Settings): Check {
  const name = 'state folder';
  const existing = [stateDir, ...ancestors(stateDir)].find(tryLstat) ?? '/';
  const fix = 'Free some space or make it writable, or choose another with --state-dir.';
  if (!canUse(existing, constants.W_OK | constants.X_OK))
    return fault(name, `${existing} is not a writable folder.`, fix);
  const { bavail, bsize } = statfsSync(existing);
  if (bavail * bsize < LEAST_FREE_BYTES) return fault(name, `${existing} has less than 100 MB free.`, fix);
  const { leases, damaged } = listLeases(stateDir);
  if (damaged[0]) return failed(name, damaged[0]);
  const abandoned = leases.filter(({ owner }) => !isAlive(owner)).length;
  if (abandoned > 0) return caution(name, `${abandoned} sandboxes have lost their launcher.`, 'Run "agor-sandbox gc".');
  return ok(name, `${stateDir} is writable, and ${leases.length} sandboxes are live.`);
}
