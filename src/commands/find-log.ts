import { join } from 'node:path';
import { stateDirsOf } from '../agor/config.ts';
import { Exit, Failure } from '../base/failure.ts';
import { isShortFor } from '../base/ids.ts';
import { isAlive, signal } from '../base/processes.ts';
import { shown, someOf } from '../base/table.ts';
import { listLeases } from '../lease/lease.ts';
import { type LogFile, listLogs } from '../model/log-files.ts';
import { readSummary, type Summary } from '../sandbox/summary.ts';
import type { Invocation } from '../settings/settings.ts';

/** A launcher takes its lease within this time. After it, a live process with that id is some other program. */
const BEFORE_LEASE_MS = 120_000;

/** By a task's or a box's id, its start or its end, a sandbox's name, a box's label, or a branch. */
export function matches({ label, path }: LogFile, wanted: string): boolean {
  const summary = readSummary(path);
  return (
    isShortFor(wanted, label) ||
    isShortFor(wanted, label.replace(/^keeper\./, '')) ||
    summary?.name === wanted ||
    summary?.label === wanted ||
    summary?.branch === wanted
  );
}

/** Refuses a branch's name that two repositories have. */
export function requireOneRepo(found: (Pick<Summary, 'repo'> | undefined)[], branch: string): void {
  const repos = [...new Set(found.flatMap((each) => each?.repo ?? []))];
  if (repos.length < 2) return;
  const fix = 'Give an id from "agor-sandbox ps" or "agor-sandbox logs --list".';
  throw new Failure(Exit.usage, `${someOf(repos)} each have a branch ${shown(branch)}.`, fix);
}

/** A label means the newest box that had it, and a branch its newest sandbox. */
function namedExactly(logs: LogFile[], wanted: string): LogFile | undefined {
  const named =
    logs.findLast(({ label }) => label === wanted) ??
    logs.findLast(({ label, path }) => label.startsWith('keeper.') && readSummary(path)?.label === wanted);
  if (named) return named;
  const onBranch = logs.filter(({ path }) => readSummary(path)?.branch === wanted);
  requireOneRepo(
    onBranch.map(({ path }) => readSummary(path)),
    wanted,
  );
  return onBranch.at(-1);
}

export function chooseLog(logs: LogFile[], wanted: string | undefined, stateDir: string): LogFile {
  const isTask = ({ label }: LogFile) => !label.includes('.') && label !== 'prewarm';
  const exact = wanted === undefined ? (logs.findLast(isTask) ?? logs.at(-1)) : namedExactly(logs, wanted);
  const candidates = exact ? [exact] : logs.filter((log) => matches(log, wanted ?? ''));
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
export function isRunning(log: LogFile): boolean {
  const lease = listLeases(join(log.path, '..', '..')).leases.find(({ logFile }) => logFile === log.path);
  return lease ? isAlive(lease.owner) : Date.now() - log.startedAt < BEFORE_LEASE_MS && signal(log.pid, 0);
}

/** The logs of this command's state directory, and of Agor's launches if those have another. Oldest first. */
export async function allLogs(invocation: Invocation): Promise<LogFile[]> {
  const stateDirs = await stateDirsOf(invocation).catch(() => [invocation.settings.stateDir]);
  return stateDirs.flatMap(listLogs).sort((a, b) => a.startedAt - b.startedAt);
}
