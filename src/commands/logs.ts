import { closeSync, openSync, readSync } from 'node:fs';
import { StringDecoder } from 'node:string_decoder';
import { isatty } from 'node:tty';
import { Exit, Failure } from '../base/failure.ts';
import { readText } from '../base/files.ts';
import { type LogFile, listLogs } from '../base/log-files.ts';
import { print, printable, printJson, writeAll } from '../base/output.ts';
import { isAlive, signal } from '../base/processes.ts';
import { sleep } from '../base/time.ts';
import { listLeases } from '../lease/lease.ts';
import type { Invocation } from '../settings/settings.ts';

/** A launcher takes its lease within this time. After it, a live process with that id is some other program. */
const BEFORE_LEASE_MS = 120_000;

/** Agor's own short ids are a task id without its dashes, cut short. A sandbox's name holds the id's end. */
function matches({ label }: LogFile, wanted: string): boolean {
  const [plain, part] = [label.replaceAll('-', ''), wanted.replaceAll('-', '')];
  return plain.startsWith(part) || plain.endsWith(part);
}

function choose(logs: LogFile[], wanted: string | undefined, stateDir: string): LogFile {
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
function isRunning(log: LogFile, stateDir: string): boolean {
  const lease = listLeases(stateDir).leases.find(({ logFile }) => logFile === log.path);
  return lease ? isAlive(lease.owner) : Date.now() - log.startedAt < BEFORE_LEASE_MS && signal(log.pid, 0);
}

async function copy(log: LogFile, keepGoing: () => boolean): Promise<void> {
  const fd = openSync(log.path, 'r');
  const buffer = Buffer.alloc(64 * 1024);
  const decoder = new StringDecoder();
  try {
    for (let more = true; more; await sleep(more ? 100 : 0)) {
      more = keepGoing();
      for (let count = readSync(fd, buffer); count > 0; count = readSync(fd, buffer)) {
        const chunk = buffer.subarray(0, count);
        if (!writeAll(1, isatty(1) ? printable(decoder.write(chunk)) : chunk)) return;
      }
    }
  } finally {
    closeSync(fd);
  }
}

function describe({ label, startedAt, path }: LogFile) {
  return { task: label, startedAt: new Date(startedAt).toISOString(), path };
}

export async function run({ settings: { stateDir, json }, flags, words: [wanted] }: Invocation): Promise<number> {
  const logs = listLogs(stateDir);
  if (flags.list) {
    const rows = logs.filter((log) => wanted === undefined || matches(log, wanted)).map(describe);
    if (json) printJson({ logs: rows });
    else for (const { startedAt, task } of rows) print(`${startedAt}  ${task}`);
    return 0;
  }
  const log = choose(logs, wanted, stateDir);
  const keepGoing = () => flags.follow === true && isRunning(log, stateDir);
  if (json) {
    while (keepGoing()) await sleep(100);
    printJson({ ...describe(log), text: readText(log.path, Number.POSITIVE_INFINITY) });
  } else {
    await copy(log, keepGoing);
  }
  return 0;
}
