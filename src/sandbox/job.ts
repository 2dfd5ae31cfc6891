import { closeSync } from 'node:fs';
import { type Duplex, PassThrough, type Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { driverOf } from '../backends/backends.ts';
import { Exit } from '../base/failure.ts';
import { inheritedEnv } from '../base/host-env.ts';
import { identify } from '../base/processes.ts';
import { signalExitCode } from '../base/signals.ts';
import { formatDuration, within } from '../base/time.ts';
import { type Channel, serveChannel } from '../gate/channel.ts';
import { expectChannel } from '../gate/port.ts';
import { stopGroup } from '../lease/groups.ts';
import type { LeaseHandle } from '../lease/handle.ts';
import type { HeldTransport } from '../lease/lease.ts';
import type { Plan } from '../model/plan.ts';
import { LINGER_MS, type Order } from '../protocol/job.ts';
import { coverHidden } from '../repo/covers.ts';
import { keepCarrying, keepGuarding } from '../repo/writers.ts';
import { carryStdio } from './carried.ts';
import { type Evidence, explainExit } from './explain.ts';
import { killJob, newJobId, writeJobFile } from './job-file.ts';
import { gateFor } from './job-gate.ts';
import { planJob } from './job-plan.ts';
import { Reports } from './job-reports.ts';
import { isMain, type JobEnd, type JobOptions, type RunningJob } from './job-types.ts';
import { joinTransport, startTransport, transportKey } from './standby.ts';
import { beginWritingIn, writerOf } from './writing.ts';

/** Agor sends SIGKILL three seconds after SIGTERM. */
const STOP_MS = 2000;
/** A task that exits kills its visitors a moment before its teardown marks the lease. */
const CLOSING_MS = 1000;
const MOST_SAID = 4096;
const UNSENT = `the command left data that the other end of a connection took none of for ${formatDuration(LINGER_MS)}, so it was dropped. Have the command wait for an answer.`;

/** The variables go ahead of the input, as JSON after its length. */
function withVariables({ input, variables }: JobOptions): Readable {
  const [stdin, json] = [new PassThrough(), JSON.stringify(variables)];
  stdin.write(Buffer.byteLength(json).toString(16).padStart(8, '0') + json);
  return typeof input === 'object' ? input.pipe(stdin) : stdin.end(input);
}

/** Asks the driver for a transport, writes the job's file, and starts the transport's program, or joins a spare's. */
export async function startJob(
  lease: LeaseHandle,
  plan: Plan,
  job: JobOptions,
  prepare: () => Promise<void>,
  held?: HeldTransport,
): Promise<RunningJob> {
  const { stateDir } = lease;
  const id = newJobId(job);
  const planned = planJob(plan, id, job.command, job.guest ?? {});
  const [driver, gate] = await Promise.all([driverOf(plan.backend), gateFor(plan, stateDir, job)]);
  const secretsOnStdin = Object.keys(job.variables ?? {}).length > 0;
  const reports = new Reports(job.onListening);
  let channel: Channel | undefined;
  const serve = (socket: Duplex) => {
    channel = serveChannel(socket, { ...gate.options, logFile }, (status) => reports.take(status), carried?.streams);
  };

  const writer = job.role === 'resident' ? undefined : writerOf(stateDir, plan, id);
  if (writer) await beginWritingIn(lease, writer, job.say);
  const covers = plan.hide ? await coverHidden(plan, job.say) : [];
  const binds = [...(job.binds ?? []), ...covers];
  await prepare();
  const { transport, dialled, logFile, kind } = await lease.whileOpen(async ({ env, logFile, kind }) => {
    const transport = await driver.connect(plan, {
      stateDir,
      argv: planned.argv,
      env: { ...inheritedEnv(), ...env, ...plan.env },
      binds,
      trust: gate.trust,
      isMain: isMain(job),
      isFromShell: job.role === 'run' || job.role === 'command',
    });
    const dialled = plan.guest.channel && (await expectChannel(plan.runDir, serve));
    writeJobFile(plan, planned, job, {
      env: gate.env,
      forwards: gate.forwards,
      trust: [...(driver.missingAuthorities?.() ?? []), gate.trust].join('\n'),
      channel: plan.guest.channel && dialled && { ...plan.guest.channel, ...dialled.key },
      carriesStdio: transport.carriesStdio,
      secretsOnStdin,
    });
    return { transport, dialled, logFile, kind };
  });

  const { step, holdsJob = false } = transport;
  const input = secretsOnStdin ? withVariables(job) : job.input;
  const carried = transport.carriesStdio ? carryStdio(input, job.stdout, job.stderr) : undefined;
  let said = '';
  const stderr = (stream: Readable) => {
    job.stderr(stream);
    stream.on('data', (chunk: Buffer) => {
      if (carried || !reports.hasStarted) said = (said + chunk).slice(-MOST_SAID);
    });
  };
  const stdio = { ...(!carried && { input, stdout: job.stdout }), stderr, channel: dialled ? undefined : serve };
  const joined = held && (await joinTransport(plan, held, transportKey(planned.argv, binds, gate.trust), stdio));
  const child = joined ?? (await startTransport(lease, transport, stdio));
  if (joined) transport.files?.forEach(closeSync);
  const client = { ...identify(child.pid), tree: holdsJob };

  let endedBy: Evidence['endedBy'];
  const timer = setTimeout(() => {
    if (reports.hasStarted) return;
    endedBy = 'time limit';
    void stopGroup(client);
  }, plan.startTimeoutMs);
  const ended = child.exited.then(async (ownCode): Promise<JobEnd> => {
    clearTimeout(timer);
    channel?.close();
    dialled?.close();
    await carried?.drain();
    if (reports.hasDroppedData) job.say(UNSENT);
    const advice = transport.afterword?.();
    if (advice && job.onEvent) job.onEvent({ advice });
    else if (advice) job.say(advice);
    const isCutOff = carried !== undefined && reports.code === undefined;
    const code = reports.code ?? (isCutOff ? ownCode || Exit.sandbox : ownCode);
    if (code === signalExitCode('SIGKILL') && kind === 'task' && !isMain(job)) await sleep(CLOSING_MS);
    const { hasStarted, troubles } = reports;
    const evidence = { code, hasStarted, troubles, isCutOff, endedBy, isOpen: code === 0 || lease.isOpen() };
    return { code, isGone: holdsJob, failure: await explainExit(evidence, { lease, plan, driver, step, said }) };
  });
  if (writer?.folders.isApp) keepGuarding(writer, child.exited, job.say);
  else if (writer) void keepCarrying(writer, child.exited);

  const send = (order: Order) => reports.hasStarted && channel?.send(order) === true;
  return {
    id,
    started: reports.started,
    ended,
    send,
    passIn: (socket, port) => (channel ? channel.passIn(socket, port) : void socket.destroy()),
    async stop() {
      if (send({ signal: 'SIGTERM' })) await within(STOP_MS, ended);
    },
    async kill() {
      endedBy ??= 'kill';
      // On acq the call that confirms it takes a while to arrive.
      send({ signal: 'SIGTERM' });
      try {
        await killJob(lease, plan, id);
        // The client still has the command's last output to pass on.
        await within(STOP_MS, child.exited);
      } finally {
        await stopGroup(client);
      }
    },
  };
}
