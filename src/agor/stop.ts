import { Exit, Failure } from '../base/failure.ts';
import type { Log } from '../base/log.ts';
import { onStopSignal, signalExitCode } from '../base/signals.ts';
import { isMarkedStopped } from '../lease/stop-marks.ts';
import type { Settings } from '../settings/settings.ts';
import type { Task } from './task.ts';

export interface Stop {
  /** Acts as if this signal had come. */
  now(signal: NodeJS.Signals): void;
  /** Says how to give the running work its chance to end. Until then a signal exits at once. */
  onSignal(stopWork: (signal: NodeJS.Signals) => Promise<unknown>): void;
  /** Never resolves once a signal has come, so that the work's own ending cannot change the exit code. */
  unlessStopping(): Promise<void>;
}

/**
 * signal-exit's hooks are synchronous, and fire on a signal only if nobody else listens. So Stop has its own handler,
 * and it ends in `process.exit`, which does fire them.
 */
export function handleStop(log: Log): Stop {
  let stopping = false;
  let stopWork: (signal: NodeJS.Signals) => Promise<unknown> = async () => {};
  const now = (signal: NodeJS.Signals) => {
    if (stopping) return;
    stopping = true;
    log.note(`stopping on ${signal}.`);
    stopWork(signal).finally(() => {
      log.flush();
      process.exit(signalExitCode(signal));
    });
  };
  onStopSignal(now);
  return {
    now,
    onSignal(work) {
      stopWork = work;
    },
    unlessStopping: () => new Promise((resolve) => stopping || resolve()),
  };
}

export function refuseIfStopped({ id }: Task, { stateDir }: Settings): void {
  if (id === undefined || !isMarkedStopped(stateDir, id)) return;
  throw new Failure(
    Exit.refused,
    `task ${id} was stopped by "agor-sandbox cleanup" before it started.`,
    'Send a new prompt.',
  );
}
