import { closeSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { driverOf } from '../backends/backends.ts';
import type { Transport } from '../backends/driver.ts';
import { inheritedEnv } from '../base/host-env.ts';
import { digest } from '../base/ids.ts';
import type { Log } from '../base/log.ts';
import { realPath, tryLstat } from '../base/paths.ts';
import { identify, isAlive } from '../base/processes.ts';
import type { Child, StartOptions } from '../base/spawn.ts';
import { stopGroup } from '../lease/groups.ts';
import type { LeaseHandle } from '../lease/handle.ts';
import type { HeldTransport } from '../lease/lease.ts';
import { guestDir, guestLauncher } from '../model/layout.ts';
import type { Plan } from '../model/plan.ts';
import type { Mount } from '../model/spec.ts';
import { passOver } from '../protocol/debug.ts';
import { CLAIMED_FILE, STANDBY_FILE, STANDBY_FLAG, STANDING_BY, type Standby } from '../protocol/standby.ts';
import { gateFor } from './job-gate.ts';
import { planJob } from './job-plan.ts';
import type { JobOptions } from './job-types.ts';
import { type Borrower, borrowStreams, lendStreams } from './lent-streams.ts';

/* A spare's keeper starts the task's transport ahead, and holds it. The task that claims the spare joins that. */

/** What the next task's job is expected to be. It holds no token or key. */
export type NextJob = Pick<JobOptions, 'command' | 'guest' | 'binds'>;

export function nextJobOf({ command, guest = {}, binds }: NextJob): NextJob {
  const { cwd, env, unset, path, lastingHome, usesOwnNode, loading } = guest;
  return { command, binds, guest: { cwd, env, unset, path, lastingHome, usesOwnNode, loading } };
}

/** A file that was mounted stays as it was, even if the host has since put another in its place. */
function identityOf({ path, source = path, readOnly }: Mount): unknown {
  const stats = tryLstat(source);
  return [
    path,
    readOnly,
    stats?.isFile() && readOnly ? readFileSync(source, 'latin1') : [stats?.ino, stats?.birthtimeMs],
  ];
}

/** Equal for two jobs only if their transports would be the same. */
export function transportKey(argv: string[], binds: Mount[], trust: string): string {
  return digest(JSON.stringify([argv, binds.map(identityOf), trust]));
}

/** The spare's plan has a file more, since a pod starts its guest launcher as soon as it is made. */
export async function planStandby(stateDir: string, plan: Plan, { command, guest = {}, binds = [] }: NextJob) {
  const { file, job, argv } = planJob(plan, 'task', command, guest);
  const { env, trust } = await gateFor(plan, stateDir, {});
  const driver = await driverOf(plan.backend);
  const { cwd, unset, path, lastingHome, usesOwnNode, loading } = job;
  const standby: Standby | undefined = loading && {
    ...{ cwd, unset, path, lastingHome, usesOwnNode, loading, jobFile: file, argv: command, umask: process.umask() },
    env: { ...job.env, ...env },
    trust: [...(driver.missingAuthorities?.() ?? []), trust].join('\n'),
  };
  const files = {
    ...plan.files,
    ...(standby && { [join(guestDir(plan.runDir), STANDBY_FILE)]: JSON.stringify(standby) }),
  };
  return { plan: { ...plan, files }, driver, argv, binds, trust };
}

export async function startTransport(lease: LeaseHandle, transport: Transport, stdio: Partial<StartOptions>) {
  // A daemon that acq's backend started serves other sandboxes too, so there the descendants are left alone.
  const { argv, env, files, holdsJob: tree = false } = transport;
  const child = await lease.start(argv, { ...stdio, env, files }, { tree }).finally(() => files?.forEach(closeSync));
  transport.onStart?.(child.pid);
  return child;
}

/** Starts the transport. `ended` resolves once it has ended, and a task that joined it has had all of its output. */
export async function holdTransport(
  lease: LeaseHandle,
  { plan, driver, argv, binds, trust }: Awaited<ReturnType<typeof planStandby>>,
  log: Log,
) {
  // The last turn's agent may have left a link where a mount's source was.
  if (binds.some(({ path, source = path }) => realPath(source) !== source)) throw new Error('a mount has moved');
  const key = transportKey(argv, binds, trust);
  const request = { stateDir: lease.stateDir, binds, trust, isMain: true, isFromShell: false };
  const transport = await lease.whileOpen(({ env }) =>
    driver.connect(plan, {
      ...request,
      argv: argv.toSpliced(argv.indexOf(guestLauncher(plan.runDir)) + 1, 0, STANDBY_FLAG),
      env: { ...inheritedEnv(), ...env, ...plan.env },
    }),
  );
  const { carriesStdio, holdsJob: tree } = transport;
  let onLoaded = () => {};
  const loaded = new Promise<void>((resolve) => {
    onLoaded = resolve;
  });
  const lent = lendStreams(plan.runDir, { hasStdio: !carriesStdio, hasChannel: !plan.guest.channel }, (chunk) => {
    log.record('stderr', chunk);
    if (chunk.includes(STANDING_BY)) onLoaded();
  });
  const child = await startTransport(lease, transport, lent.stdio);
  const held: HeldTransport = { ...identify(child.pid), key, tree };
  return { held, loaded, ended: lent.until(child.exited) };
}

/** Joins the held transport if it is the one with this key, and still runs. Otherwise it is ended, to make way. */
export async function joinTransport(
  { runDir }: Plan,
  held: HeldTransport,
  key: string,
  stdio: Borrower & { input?: string | Readable },
): Promise<Pick<Child, 'pid' | 'exited'> | undefined> {
  const isUsable = held.key === key && isAlive(held);
  const lent = isUsable && (await borrowStreams(runDir, stdio).catch(passOver("a spare's transport")));
  if (!lent) return void (await stopGroup(held));
  const { input } = stdio;
  lent.stdin?.write('\n');
  if (typeof input !== 'object') lent.stdin?.end(input ?? '');
  else if (lent.stdin) input.pipe(lent.stdin);
  writeFileSync(join(guestDir(runDir), CLAIMED_FILE), '');
  return { pid: held.pid, exited: lent.exited };
}
