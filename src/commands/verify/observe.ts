import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import type { Backend } from '../../backends/driver.ts';
import { listDir } from '../../base/files.ts';
import { groupMembers, isAlive } from '../../base/processes.ts';
import { lastWords, run } from '../../base/spawn.ts';
import { type Lease, leaseFile, withLease } from '../../lease/lease.ts';
import { type HostPort, urlHostPort } from '../../net/hosts.ts';
import { refusalOnHost } from '../../net/refusal.ts';
import { bothWays, hasOwnWays } from '../../protocol/job.ts';
import { git } from '../../repo/git.ts';
import type { Evidence, Finding, LiveSandbox } from './evidence.ts';
import { startTripwire } from './peers.ts';
import { COMMITTED, type KeyPrint, PROBE_FILES, type ProbeOrder } from './probe/order.ts';

export function fingerprintOf(key: string): KeyPrint {
  return { sha256: createHash('sha256').update(key).digest('hex'), length: key.length };
}

/** Writes the probe's order, and starts the servers that it must fail to reach. */
export async function setTraps(
  backend: Backend,
  daemonUrl: string,
  key: string | undefined,
  named: HostPort | undefined,
) {
  const { port } = urlHostPort(daemonUrl);
  const otherPort = await startTripwire();
  // A VM cannot name a second address of the host, so there the host that is not allowed is a public one.
  const deniedHost = !backend.secretStore && !named ? await startTripwire('127.0.0.2') : undefined;
  const order: Omit<ProbeOrder, 'nonce' | 'besideFile' | 'usaiUrl'> = {
    daemon: { port, routes: backend.hostRoutes },
    otherPort: { port: otherPort.port, routes: backend.hostRoutes },
    deniedHost: deniedHost
      ? { port: deniedHost.port, routes: bothWays('127.0.0.2') }
      : { port: named?.port ?? 443, tls: (named?.port ?? 443) === 443, routes: bothWays(named?.host ?? 'example.com') },
    key: key === undefined ? undefined : fingerprintOf(key),
  };
  const [{ host = '' } = {}] = order.deniedHost.routes;
  const refusal = deniedHost ? undefined : await refusalOnHost(host, order.deniedHost.port);
  const deniedHostIsDown = refusal && `this host cannot reach ${host}:${order.deniedHost.port} either (${refusal})`;
  return {
    order,
    deniedHostIsDown,
    tripped: () => ({ otherPort: otherPort.connections, deniedHost: deniedHost?.connections ?? 0 }),
  };
}

/** Whether the backend lists the sandbox. Undefined if it cannot say. */
async function isListed({ name, plan, env }: Lease): Promise<boolean | undefined> {
  const list = plan?.remove?.list;
  const result = list && (await run(list.argv, { env: { ...env, ...plan.env }, timeoutMs: list.timeoutMs }));
  return result?.code === 0
    ? result.stdout.split('\n').some((line) => line.trim() === (plan?.remove?.listedAs ?? name))
    : undefined;
}

function ownSecrets({ plan }: Lease): string[] | undefined {
  const store = plan?.secretStore;
  return store === undefined ? undefined : listDir(store).filter((file) => file.endsWith('.usai'));
}

/** Looks at a running sandbox from the host. Returns what it saw, and a check for later that all of it is gone. */
export async function observeLive(
  stateDir: string,
  lease: Lease,
): Promise<{ live: LiveSandbox; checkGone(): Promise<Finding> }> {
  const { name, plan } = lease;
  const processes = groupMembers(
    lease.groups.map(({ pid }) => pid),
    true,
  );
  const secrets = ownSecrets(lease);
  const backendHasKey = hasOwnWays(plan?.guest.channel);
  const listing = `"${plan?.remove?.list.what}"`;
  const exists: Finding = plan?.remove
    ? { ok: (await isListed(lease)) === true, observed: `looked for ${name} in ${listing}` }
    : { ok: processes.length > 0, observed: `${name} ran as ${processes.length} processes` };
  const elsewhere = backendHasKey ? "the backend's own store" : "the gate's memory";
  const secret = {
    ok: secrets?.length !== 0,
    observed: secrets ? `stored as ${secrets[0] ?? 'nothing'}` : `held in ${elsewhere}`,
  };
  const mounts = (plan?.mounts ?? []).map(({ path, readOnly }) => `${path}${readOnly ? ':ro' : ''}`);

  const checkGone = async () => {
    // A teardown holds the lease's lock for as long as it is at work, which can be after the launcher has exited.
    await withLease(stateDir, name, () => {});
    const listed = plan?.remove ? await isListed(lease) : false;
    const left = [
      ...(listed === undefined ? [`${listing} failed`] : []),
      ...(listed ? [`${listing} still shows it`] : []),
      ...(ownSecrets(lease) ?? []).map((file) => `the secret ${file}`),
      ...processes.filter(isAlive).map(({ pid }) => `process ${pid}`),
      ...[...lease.folders, leaseFile(stateDir, name)].filter((path) => existsSync(path)),
    ];
    const checked = [
      ...(plan?.remove ? [`its line in ${listing}`] : []),
      secrets ? 'its secret' : backendHasKey ? 'no secret of its own to remove' : 'the gate that held the key',
      `its ${processes.length} host processes, its folders and its lease`,
    ];
    return {
      ok: left.length === 0,
      observed: left.length === 0 ? `${name} is gone: ${checked.join(', ')}` : `left of ${name}: ${left.join(', ')}`,
    };
  };
  return { live: { name, mounts, allow: plan?.allow ?? [], exists, secret }, checkGone };
}

export async function readHostCommit(worktree: string, expected: string): Promise<Evidence['hostCommit']> {
  const [id = '', subject = ''] = (await git(['log', '-1', '--format=%H%n%s'], worktree)).stdout.split('\n');
  const tree = (await git(['ls-tree', 'HEAD'], worktree)).stdout.split('\n');
  const modeOf = (name: string) => tree.find((line) => line.endsWith(`\t${name}`))?.slice(0, 6);
  const probeFiles = Object.values(PROBE_FILES).map((name) => `:(exclude)${name}`);
  const status = await git(['status', '--porcelain', '--', ...probeFiles], worktree);
  const damage = [
    ...(modeOf(COMMITTED.script) === '100755' ? [] : ['the script lost its execute bit']),
    ...(modeOf(COMMITTED.link) === '120000' ? [] : ['the link was not committed as one']),
    ...(status.code === 0 && status.stdout === '' ? [] : [`the host's status is not clean: ${lastWords(status)}`]),
  ];
  return { id, subject, expected, damage };
}
