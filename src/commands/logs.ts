import { closeSync, openSync, readSync } from 'node:fs';
import { StringDecoder } from 'node:string_decoder';
import { isatty } from 'node:tty';
import { readText } from '../base/files.ts';
import { type LogFile, listLogs } from '../base/log-files.ts';
import { print, printable, printJson, writeAll } from '../base/output.ts';
import { sleep } from '../base/time.ts';
import type { Invocation } from '../settings/settings.ts';
import { chooseLog, isRunning, matches } from './find-log.ts';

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
  const log = chooseLog(logs, wanted, stateDir);
  const keepGoing = () => flags.follow === true && isRunning(log, stateDir);
  if (json) {
    while (keepGoing()) await sleep(100);
    printJson({ ...describe(log), text: readText(log.path, Number.POSITIVE_INFINITY) });
  } else {
    await copy(log, keepGoing);
  }
  return 0;
}
