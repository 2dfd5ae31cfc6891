// The stand-in's own records, shared by the test and by every call through files under its folder.
import { appendFileSync, existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

export class Failure extends Error {
  constructor(message, code = 1) {
    super(message);
    this.exitCode = code;
  }
}

export function put(path, text, mode) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(`${path}.${process.pid}.tmp`, text, { mode });
  renameSync(`${path}.${process.pid}.tmp`, path);
}

export const readIfThere = (path) => (existsSync(path) ? readFileSync(path, 'utf8') : undefined);

/** A pid with its start time, so that a reused pid is not taken for the same process. Undefined once it has ended. */
export function identify(pid) {
  try {
    const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ');
    return fields[0] === 'Z' ? undefined : `${pid}:${fields[19]}`;
  } catch {
    return undefined;
  }
}

export const isRunning = (identity) => identify(Number.parseInt(identity, 10)) === identity;

export function openState(dir) {
  const path = (...parts) => join(dir, 'acq.state', ...parts);
  const lines = (log) => (readIfThere(path(`${log}.jsonl`)) ?? '').split('\n').slice(0, -1);
  return {
    dir,
    path,
    options: JSON.parse(readFileSync(path('options.json'), 'utf8')),
    machines: (backend) => path('machines', backend),
    append: (log, entry) => appendFileSync(path(`${log}.jsonl`), `${JSON.stringify(entry)}\n`),
    read: (log) => lines(log).map((line) => JSON.parse(line)),
  };
}

const XDG_DEFAULTS = { CONFIG: '.config', CACHE: '.cache', DATA: '.local/share', STATE: '.local/state' };

export function acqFolder(kind, ...parts) {
  const { [`XDG_${kind}_HOME`]: base, HOME } = process.env;
  if (!base && !HOME) throw new Failure('HOME is not set');
  return join(base || join(HOME, XDG_DEFAULTS[kind]), 'acq', ...parts);
}
