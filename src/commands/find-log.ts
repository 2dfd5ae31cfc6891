import { Exit, Failure } from '../base/failure.ts';
import type { LogFile } from '../base/log-files.ts';
import { isAlive, signal } from '../base/processes.ts';
import { listLeases } from '../lease/lease.ts';

/** A launcher takes its lease within this time. After it, a live process with that id is some other program. */
const BEFORE_LEASE_MS = 120_000;

/** Agor's own short ids are a task id without its dashes, cut short. A sandbox's name holds the id's end. */
export function matches({ label }: LogFile, wanted: string): boolean {
  const [plain, part] = [label.replaceAll('-', ''), wanted.replaceAll('-', '')];
  return plain.startsWith(part) || plain.endsWith(part);
}

export function chooseLog(logs: LogFile[], wanted: string | undefined, stateDir: string): LogFile {
  const isTask = ({ label }: LogFile) => !label.includes('.') && label !== 'prewarm';
  const exact = logs.filter(({ label }) => label === wanted);
  const candidates =
    wanted === undefined
      ? [logs.findLast(isTask) ?? logs.at(-1)]
      : exact.length > 0
        ? exact
        : logs.filter((log) => matches(log, wanted));
  const labels = (some: (LogFile | undefined)[]) => [...new Set(some.map((log) => log?.label))].slice(-5).join(', ');
  if (new Set(candidates.map((log) => log?.label)).size > 1) {
    throw new Failure(
      Exit.usage,
      `"${wanted}" fits more than one task: ${labels(candidates)}.`,
      'Give more of the id.',
    );
  }
  const chosen = candidates.at(-1);
  if (chosen) return chosen;
  if (logs.length > 0)
    throw new Failure(Exit.input, `there is no log for "${wanted}".`, `The latest are: ${labels(logs)}.`);
  throw new Failure(
    Exit.input,
    `there are no logs in ${stateDir}.`,
    "If Agor's template has a --state-dir, pass the same one.",
  );
}

/** The teardown writes to the log too, so a launch counts as running until its lease has gone. */
export function isRunning(log: LogFile, stateDir: string): boolean {
  const lease = listLeases(stateDir).leases.find(({ logFile }) => logFile === log.path);
  return lease ? isAlive(lease.owner) : Date.now() - log.startedAt < BEFORE_LEASE_MS && signal(log.pid, 0);
}
