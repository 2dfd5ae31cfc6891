import type { Driver } from '../backends/driver.ts';
import { Exit, Failure } from '../base/failure.ts';
import { signalExitCode } from '../base/signals.ts';
import { lastWords } from '../base/spawn.ts';
import type { LeaseHandle } from '../lease/handle.ts';
import type { Plan } from '../model/plan.ts';
import { cutOff, timedOut } from '../model/step.ts';
import type { HostPort } from '../net/hosts.ts';
import { refusalOnHost } from '../net/refusal.ts';
import type { Status } from '../protocol/job.ts';

/** What is known when a job's transport has exited. */
export interface Evidence {
  code: number;
  hasStarted: boolean;
  /** What the guest launcher said went wrong. */
  troubles: Status[];
  /** The command's status was to come through the channel, and did not. */
  isCutOff: boolean;
  /** Set if this process ended it. */
  endedBy?: 'time limit' | 'kill';
  /** No teardown has begun. */
  isOpen: boolean;
}

type Trouble = Extract<Status, { event: 'exposed' | 'unreachable' | 'failed' }>;
type Cause = Trouble | { event: 'own' | 'timed out' | 'removed' | 'cut off' | 'killed' | 'not started' };

/** Decides from the evidence alone why a job ended. `own` means that the code is the command's. */
export function causeOf({ code, hasStarted, troubles, isCutOff, endedBy, isOpen }: Evidence, { guest }: Plan): Cause {
  if (endedBy === 'time limit') return { event: 'timed out' };
  if (code === 0) return { event: 'own' };
  if (!isOpen) return { event: 'removed' };
  if (hasStarted && !endedBy && isCutOff) return { event: 'cut off' };
  if (hasStarted && !endedBy && code === signalExitCode('SIGKILL')) return { event: 'killed' };
  const failed = troubles.findLast((status) => status.event === 'failed');
  if (hasStarted) return failed ?? { event: 'own' };
  // The host dials that address itself, so it must be one of the plan's.
  const isForwarded = (to: HostPort) => guest.forwards.some(({ host, port }) => host === to.host && port === to.port);
  const unreachable = troubles.filter((status) => status.event === 'unreachable').findLast(isForwarded);
  return troubles.find((status) => status.event === 'exposed') ?? unreachable ?? failed ?? { event: 'not started' };
}

async function whichHop(backend: string, { host, port, message }: Extract<Status, { event: 'unreachable' }>) {
  const refusal = await refusalOnHost(host, port);
  const start = `the daemon at ${host}:${port} cannot be reached from the sandbox. The hop that failed is`;
  if (refusal) {
    const fix = "Start the daemon, or correct daemon.public_url in Agor's config.yaml.";
    return new Failure(Exit.sandbox, `${start} host to daemon: the host cannot connect either (${refusal}).`, fix);
  }
  const fix = `The port is open on the host, so run "agor-sandbox verify --backend ${backend}" to test the backend's rules.`;
  return new Failure(Exit.sandbox, `${start} guest to host: ${message}.`, fix);
}

interface Scene {
  lease: LeaseHandle;
  plan: Plan;
  driver: Driver;
  step: string;
  /** What the transport itself printed on stderr. */
  said: string;
}

/** The error for an exit that is not the command's own. */
export async function explainExit(
  evidence: Evidence,
  { lease, plan, driver, step, said }: Scene,
): Promise<Failure | undefined> {
  const cause = causeOf(evidence, plan);
  switch (cause.event) {
    case 'own':
      return undefined;
    case 'timed out':
      return timedOut(step, plan.startTimeoutMs);
    case 'removed':
      return lease.removed();
    case 'cut off':
      return (await driver.explainEnd?.(plan)) ?? cutOff(step, said);
    case 'killed':
      return driver.explainEnd?.(plan);
    case 'unreachable':
      return whichHop(plan.backend, cause);
    case 'exposed': {
      const what = `the sandbox can reach Agor's daemon directly, at ${cause.message}, where it would get keys and conversations with no login.`;
      const fix = `Take away the rule of ${plan.backend} that opens that port, use another backend, or accept it with --daemon-access open.`;
      return new Failure(Exit.refused, what, fix);
    }
    case 'failed':
      return cause.exitCode === undefined && !cause.fix
        ? new Failure(Exit.sandbox, cause.message, 'See "agor-sandbox logs" for more.')
        : new Failure(
            Exit.setup,
            cause.message,
            cause.fix ?? 'Install it in the image, or mount it with --mount PATH:ro.',
          );
    case 'not started': {
      const words = lastWords({ stdout: '', stderr: said });
      return driver.explainFailedStart(
        plan,
        `"${step}" ended with exit code ${evidence.code} before the command started: ${words}.`,
      );
    }
  }
}
