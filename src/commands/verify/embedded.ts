import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { BUILT_IN_BACKEND, flagsFor, openBackend } from '../../backends/backends.ts';
import type { Backend } from '../../backends/driver.ts';
import { Exit, Failure } from '../../base/failure.ts';
import { driverEnv, inheritedEnv } from '../../base/host-env.ts';
import { randomHex } from '../../base/ids.ts';
import { distDir, launcherCommand } from '../../base/package.ts';
import { signal } from '../../base/processes.ts';
import { quoteWords } from '../../base/shell.ts';
import { lastWords, start } from '../../base/spawn.ts';
import { within } from '../../base/time.ts';
import { listLeases } from '../../lease/lease.ts';
import { listLogs } from '../../model/log-files.ts';
import { forUser, usersWithKeys } from '../../settings/for-user.ts';
import { flagsOf } from '../../settings/load.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Evidence, Finding, Trial } from './evidence.ts';
import { fingerprintOf, observeLive, readHostCommit, setTraps } from './observe.ts';
import { startDaemon, startUsai } from './peers.ts';
import { makeRepository, mustGit } from './scratch.ts';

/** How long the probe may take, on top of the create. */
const PROBE_MS = 180_000;

/** The operator's settings that shape a sandbox. The rest, such as mounts and allowed hosts, would blur the negatives. */
function backendFlags(settings: Settings): string[] {
  const flags = flagsOf(settings);
  const own = flagsFor(settings.backend).filter((flag) => flag !== 'prewarm');
  const wanted = ['backend', 'acq-bin', 'acq-agent', 'prefix', 'create-timeout', ...own];
  return wanted.flatMap((flag) => flags[flag] ?? []);
}

/** Starts the launcher as Agor's daemon does, and ends it if `interrupted` comes first. */
async function spawnTemplate(
  template: string,
  env: Record<string, string>,
  payload: object,
  limitMs: number,
  interrupted: Promise<unknown>,
) {
  let stderr = '';
  const collect = (stream: Readable) => {
    stream.on('data', (chunk) => {
      stderr = (stderr + chunk).slice(-16_384);
    });
  };
  const child = await start(['/bin/sh', '-c', template], { env, input: JSON.stringify(payload), stderr: collect });
  const ended = await within(limitMs, Promise.race([child.exited, interrupted.then(() => undefined)]));
  if (ended === undefined) signal(child.pid, 'SIGTERM');
  return { pid: child.pid, code: await child.exited, stderr };
}

/** The key for the run: a made-up one for the stand-in, or for a create that acq would refuse without any. */
async function chooseKey(backend: Backend): Promise<{ key?: string; noKey?: Failure }> {
  const madeUp = `verify-${randomHex(32)}`;
  const { secretStore } = backend;
  if (!secretStore) return { key: madeUp };
  const noKey = await secretStore.findMissingKey();
  if (noKey && !secretStore.takesKeyFile) throw noKey;
  return noKey ? { key: madeUp, noKey } : { key: backend.key };
}

/** Runs the launcher against peers on loopback, and fills `evidence` with what happens. */
export async function runEmbedded(
  given: Settings,
  { scratch, evidence, interrupted, deniedHost }: Trial,
): Promise<void> {
  const name = given.backend === 'auto' ? BUILT_IN_BACKEND : given.backend;
  const settings: Settings = {
    ...forUser(given, usersWithKeys(given)[0] ?? 'USER'),
    sshAgent: false,
    backend: name,
  };
  // The gate is tried with a made-up key, so the operator's own is read only for a backend that keeps keys itself.
  const keyless = await openBackend(settings, { usesUsai: false });
  const usesGate = !keyless.secretStore;
  const backend = usesGate ? keyless : await openBackend(settings);
  evidence.backend = backend.name;
  evidence.standIns = ['the daemon (a Socket.IO server that checks a signed JWT)', 'the executor (a probe)'];
  if (usesGate) evidence.standIns.push('USAi (a TLS endpoint on loopback, with a made-up key)');
  if (backend.problems[0]) throw backend.problems[0];
  const fault = usesGate ? (await backend.checkHost()).find(({ status }) => status === 'fail') : undefined;
  if (fault) throw new Failure(Exit.setup, fault.observed, fault.fix ?? '');
  const unnamed = await backend.secretStore?.findUnnamed();
  if (unnamed) throw unnamed;
  const { key, noKey } = await chooseKey(backend);

  const inScratch = (path: string) => join(scratch, path);
  const [stateDir, repository, worktree] = [
    inScratch('state'),
    inScratch('agor/repos/app'),
    inScratch('agor/worktrees/app/verify'),
  ];
  const [besideFile, keyFile, caFile] = [
    inScratch('agor/worktrees/app/beside.txt'),
    inScratch('usai-key'),
    inScratch('ca.pem'),
  ];
  await makeRepository(repository);
  await mustGit(['worktree', 'add', '-b', 'verify', worktree], repository);
  writeFileSync(besideFile, 'This file must be out of reach.\n');
  if (key !== undefined) writeFileSync(keyFile, key, { mode: 0o600 });
  const usai = usesGate && key !== undefined ? await startUsai(key) : undefined;
  if (usai) writeFileSync(caFile, usai.caPem);

  let checkGone: (() => Promise<Finding>) | undefined;
  const daemon = await startDaemon(async (report) => {
    const [lease] = listLeases(stateDir).leases;
    const seen = lease && (await observeLive(stateDir, lease));
    Object.assign(evidence, { report, live: seen?.live });
    checkGone = seen?.checkGone;
  });
  const daemonUrl = `http://localhost:${daemon.port}`;
  const traps = await setTraps(backend, daemonUrl, key, deniedHost);
  const nonce = `verify ${randomHex(12)}`;
  const providerKey = `sk-verify-${randomHex(32)}`;
  const order = {
    providerKey: fingerprintOf(providerKey),
    sessionToken: fingerprintOf(daemon.token),
    filteredUrl: daemonUrl,
    ...traps.order,
    nonce,
    besideFile,
    usaiUrl: noKey ? undefined : (usai?.url ?? settings.usaiUrl),
  };
  const params = {
    sessionId: randomUUID(),
    taskId: randomUUID(),
    cwd: worktree,
    prompt: JSON.stringify(order),
  };
  const template = `exec ${quoteWords([
    ...[...launcherCommand(), ...backendFlags(settings), '--config', '/dev/null', '--state-dir', stateDir],
    ...['--data-home', inScratch('agor'), '--executor', join(distDir, 'probe', 'executor.cjs')],
    ...(key === undefined ? [] : ['--usai-key-file', keyFile]),
    ...(usai ? ['--usai-url', usai.url] : []),
  ])}`;
  const env = { ...inheritedEnv(), ...driverEnv(backend.driver), ...(usai && { NODE_EXTRA_CA_CERTS: caFile }) };
  const payload = {
    command: 'prompt',
    sessionToken: daemon.token,
    daemonUrl,
    params,
    env: { ANTHROPIC_API_KEY: providerKey },
  };
  const { pid, code, stderr } = await spawnTemplate(
    template,
    env,
    payload,
    settings.createTimeout + PROBE_MS,
    interrupted,
  );

  const said = lastWords({ stdout: '', stderr }, 2);
  const logged = listLogs(stateDir).some((log) => log.label === params.taskId && log.pid === pid);
  const how = `"sh -c" became the launcher (pid ${pid}), which read task ${params.taskId} from stdin and exited ${code}`;
  const { client } = daemon;
  Object.assign(evidence, {
    spawned: {
      ok: logged && (code === 0 || !evidence.report),
      observed: logged ? how : `the launcher exited ${code} with no log: ${said}`,
    },
    blocked:
      code === Exit.setup
        ? new Failure(code, said.replace(/^agor-sandbox: /, ''), 'Then run verify again.')
        : undefined,
    trouble: `the launcher exited ${code}: ${said}`,
    connected: client && {
      ok: client.transport === 'websocket',
      observed: `a ${client.transport} client dialled ${daemonUrl}; its JWT (HS256, sub ${client.user}) was verified`,
    },
    tripped: traps.tripped(),
    deniedHostIsDown: traps.deniedHostIsDown,
    hostCommit: await readHostCommit(worktree, nonce),
    upstreamSawKey: usai?.seen.includes(`Bearer ${key}`),
    gone: await checkGone?.(),
    worktree,
    noKey,
  } satisfies Partial<Evidence>);
}
