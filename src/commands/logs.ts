import { closeSync, openSync, readSync } from 'node:fs';
import { StringDecoder } from 'node:string_decoder';
import { setTimeout as sleep } from 'node:timers/promises';
import { isatty } from 'node:tty';
import { readText } from '../base/files.ts';
import { print, printable, printJson, writeAll } from '../base/output.ts';
import { table } from '../base/table.ts';
import type { LogFile } from '../model/log-files.ts';
import { readSummary, type Summary } from '../sandbox/summary.ts';
import type { Invocation } from '../settings/settings.ts';
import { allLogs, chooseLog, isRunning, matches } from './find-log.ts';
import { sandboxView } from './ps.ts';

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

function resultOf(log: LogFile, { exitCode }: Summary): string {
  if (exitCode === undefined) return isRunning(log) ? 'running' : 'lost';
  if (exitCode === 0) return 'ok';
  return exitCode > 128 ? 'stopped' : 'failed';
}

function describe(log: LogFile) {
  const [summary, startedAt] = [readSummary(log.path), new Date(log.startedAt).toISOString()];
  return {
    ...sandboxView(summary, log.path, startedAt),
    task: log.label,
    startedAt,
    path: log.path,
    result: summary ? resultOf(log, summary) : null,
    exit_code: summary?.exitCode ?? null,
  };
}

export async function run(invocation: Invocation): Promise<number> {
  const {
    settings: { stateDir, json },
    flags,
    words: [wanted],
  } = invocation;
  const logs = await allLogs(invocation);
  if (flags.list) {
    const rows = logs.filter((log) => wanted === undefined || matches(log, wanted)).map(describe);
    const cells = rows.map((row) => [
      row.startedAt,
      row.task,
      row.result,
      row.user_name ?? row.user,
      row.repo,
      row.branch,
      row.tool,
      row.backend,
      row.name,
      `${row.denied} denied`,
    ]);
    if (json) printJson({ logs: rows });
    else if (rows.length > 0) print(table(cells));
    return 0;
  }
  const log = chooseLog(logs, wanted, stateDir);
  const keepGoing = () => flags.follow === true && isRunning(log);
  if (json) {
    while (keepGoing()) await sleep(100);
    printJson({ ...describe(log), text: readText(log.path, Number.POSITIVE_INFINITY) });
  } else {
    await copy(log, keepGoing);
  }
  return 0;
}
