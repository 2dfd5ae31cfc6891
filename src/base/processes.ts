import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';

/** A process id with its start time: the pair stays unique when the id is reused, across reboots too. */
export interface ProcessId {
  pid: number;
  started: string;
}

export interface ProcessInfo extends ProcessId {
  parent: number;
  group: number;
  zombie: boolean;
  /** It may read its terminal. */
  isInForeground: boolean;
}

const hasProc = process.platform === 'linux';
let bootId: string | undefined;

function thisBoot(): string {
  bootId ??= readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();
  return bootId;
}

function fromProc(pid: number): ProcessInfo[] {
  let stat: string;
  try {
    stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
  } catch {
    return [];
  }
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  // A leader whose other threads are still ending already shows as a zombie.
  const zombie = (fields[0] === 'Z' || fields[0] === 'X') && Number(fields[17]) <= 1;
  return [
    {
      pid,
      started: `${thisBoot()}+${fields[19]}`,
      parent: Number(fields[1]),
      group: Number(fields[2]),
      zombie,
      isInForeground: fields[2] === fields[5],
    },
  ];
}

function fromPs(selection: string[]): ProcessInfo[] {
  let table = '';
  try {
    const env = { LC_ALL: 'C', TZ: 'UTC' };
    table = execFileSync('/bin/ps', [...selection, '-o', 'pid=,ppid=,pgid=,stat=,lstart='], { encoding: 'utf8', env });
  } catch {
    // ps exits 1 when nothing matches.
  }
  return [...table.matchAll(/^ *(\d+) +(\d+) +(\d+) +(\S+) +(.*\S)/gm)].map(([, pid, parent, group, state, start]) => ({
    pid: Number(pid),
    started: (start ?? '').replace(/\W+/g, '-'),
    parent: Number(parent),
    group: Number(group),
    zombie: state?.startsWith('Z') ?? false,
    isInForeground: state?.includes('+') ?? false,
  }));
}

export function inspectProcess(pid: number): ProcessInfo | undefined {
  return (hasProc ? fromProc(pid) : fromPs(['-p', String(pid)]))[0];
}

function listProcesses(): ProcessInfo[] {
  return hasProc
    ? readdirSync('/proc').flatMap((name) => (/^\d+$/.test(name) ? fromProc(Number(name)) : []))
    : fromPs(['-A']);
}

export function identify(pid: number): ProcessId {
  return { pid, started: inspectProcess(pid)?.started ?? 'gone' };
}

export function isSameProcess(a: ProcessId, b: ProcessId): boolean {
  return a.pid === b.pid && a.started === b.started;
}

export function isAlive(id: ProcessId): boolean {
  const now = inspectProcess(id.pid);
  return now !== undefined && !now.zombie && isSameProcess(now, id);
}

/** The `NAME=value` entries that a process was started with. Without /proc they are unknown, and there are none. */
export function environmentOf(pid: number): string[] {
  try {
    return readFileSync(`/proc/${pid}/environ`, 'latin1').split('\0');
  } catch {
    return [];
  }
}

/** Sends a signal, to a group if `pid` is negative. False if there is nobody to get it. */
export function signal(pid: number, name: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, name);
  } catch {
    return false;
  }
}

/** The live members of these process groups. With `tree`, also their descendants that have left them. */
export function groupMembers(groups: number[], tree: boolean): ProcessInfo[] {
  const all = listProcesses().filter(({ zombie }) => !zombie);
  const found = new Set(all.filter(({ group }) => groups.includes(group)));
  for (const { pid } of tree ? found : []) for (const child of all) if (child.parent === pid) found.add(child);
  return [...found];
}
