import { readdirSync, readFileSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { findProcesses, markedProcesses, send, titleFor } from './children.ts';

const DYING_MS = 5000;

interface Entry {
  pid: number;
  parent: number;
  session: number;
  started: string | undefined;
}

/** The guest launcher that runs this job file, whose name is unique to one job. */
function launchersOf(jobFile: string): number[] {
  return findProcesses('cmdline', ([title]) => title === titleFor(jobFile));
}

function liveProcesses(): Entry[] {
  return readdirSync('/proc').flatMap((name) => {
    try {
      const stat = /^\d+$/.test(name) ? readFileSync(`/proc/${name}/stat`, 'latin1') : undefined;
      const fields = stat?.slice(stat.lastIndexOf(')') + 2).split(' ');
      if (!fields || fields[0] === 'Z' || fields[0] === 'X') return [];
      return { pid: Number(name), parent: Number(fields[1]), session: Number(fields[3]), started: fields[19] };
    } catch {
      return [];
    }
  });
}

/** A process that dropped the job's variable is still known by its parent, by its session, or from an earlier look. */
function processesOf(jobFile: string, earlier: Entry[]): Entry[] {
  const roots = [...launchersOf(jobFile), ...markedProcesses(jobFile)];
  const all = liveProcesses();
  const wasSeen = (entry: Entry) => earlier.some(({ pid, started }) => pid === entry.pid && started === entry.started);
  const found = new Set(all.filter((entry) => roots.includes(entry.pid) || wasSeen(entry)));
  for (const { pid } of found) {
    for (const entry of all) if (entry.parent === pid || entry.session === pid) found.add(entry);
  }
  return [...found];
}

/** For the launcher itself, before a signal that may end a parent. Returns the way to kill what is in the job now. */
export function treeKiller(jobFile: string): () => void {
  const seen = processesOf(jobFile, []);
  // The launcher may be killed halfway. So those go first that only their parents lead to, before anything ends a parent.
  return () => {
    for (const { pid } of processesOf(jobFile, seen).reverse()) send(pid, 'SIGKILL');
  };
}

/** Gives a job `graceMs` to end on SIGTERM, then kills what is left of it, whether or not its launcher still lives. */
export async function killJob(jobFile: string, graceMs: number): Promise<boolean> {
  // Taken before the signal, because a parent that ends takes with it the only trace of some children.
  let left = processesOf(jobFile, []);
  for (const pid of launchersOf(jobFile)) send(pid, 'SIGTERM');
  for (const end = Date.now() + graceMs; launchersOf(jobFile).length > 0 && Date.now() < end; ) await sleep(20);
  for (const end = Date.now() + DYING_MS; Date.now() < end; await sleep(10)) {
    left = processesOf(jobFile, left);
    if (left.length === 0) return true;
    for (const { pid } of left) send(pid, 'SIGKILL');
  }
  writeSync(2, `these processes cannot be killed: ${left.map(({ pid }) => pid).join(' ')}\n`);
  return false;
}
