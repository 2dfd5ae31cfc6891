import { closeSync, existsSync, openSync, readSync, realpathSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import type { Job } from '../protocol/job.ts';
import { type EnvChanges, PRELOAD_VARIABLE, type PreloadOrder } from '../protocol/standby.ts';

/* How a job's command is found and started, the same way for a cold start and for one ahead. */

/** Where pip, uv, pipx, cargo and go put the programs that they install. */
const INSTALLED_BINS = ['~/.local/bin', '~/.cargo/bin', '~/go/bin'];

/** The job's own folders, and then `given` or the usual ones. */
export function searchPath(own: string[], home = '/', given?: string): string {
  const inHome = (folder: string) => folder.replace(/^~(?=\/)/, () => home);
  return [...own.map(inHome), given ?? [...INSTALLED_BINS.map(inHome), process.env.PATH].join(':')].join(':');
}

export function commandLine({ usesOwnNode }: Pick<Job, 'usesOwnNode'>, argv: string[]): string[] {
  return usesOwnNode && argv[0] === 'node' ? argv.with(0, process.execPath) : argv;
}

function find(program: string, path = ''): string | undefined {
  const places = program.includes('/') ? [resolve(program)] : path.split(':').map((folder) => join(folder, program));
  const found = places.find(existsSync);
  return found && realpathSync(found);
}

function firstLine(file: string): string {
  const [fd, start] = [openSync(file, 'r'), Buffer.alloc(256)];
  try {
    return start.toString('latin1', 0, readSync(fd, start)).split('\n')[0] ?? '';
  } finally {
    closeSync(fd);
  }
}

/** The real paths of the Node that runs a command, and of the script if that names it. Undefined for any other program. */
export function nodeProgram([program = '']: string[], path: string | undefined): string[] | undefined {
  const file = find(program, path);
  if (!file) return undefined;
  if (file === realpathSync(process.execPath) || basename(file) === 'node') return [file];
  const [, named] = /^#!\s*(?:\S*\/env\s+)?(\S*\bnode)\s*$/.exec(firstLine(file)) ?? [];
  const node = named && find(named, path);
  return node ? [node, file] : undefined;
}

/** The option by which Node loads one of the files beside the guest launcher. */
export function preloadOption(name: 'redirect' | 'executor'): string {
  const file = join(dirname(process.argv[1] ?? ''), `${name}.cjs`);
  // Before version 12, Node takes quotes as part of the name.
  return `--require ${/[\s"\\]/.test(file) ? JSON.stringify(file) : file}`;
}

export function changesTo(before: NodeJS.ProcessEnv, after: NodeJS.ProcessEnv): EnvChanges {
  const changed = Object.keys({ ...before, ...after }).filter((name) => before[name] !== after[name]);
  return Object.fromEntries(changed.map((name) => [name, after[name] ?? null]));
}

/** The variables for a Node that is to start with `start` and with guest/executor.ts, which then shows it `seen`. */
export function withPreload(
  start: NodeJS.ProcessEnv,
  seen: NodeJS.ProcessEnv,
  order: Omit<PreloadOrder, 'env'>,
): NodeJS.ProcessEnv {
  const all = { ...start, NODE_OPTIONS: preloadOption('executor'), [PRELOAD_VARIABLE]: 'the order' };
  return { ...all, [PRELOAD_VARIABLE]: JSON.stringify({ ...order, env: changesTo(all, seen) }) };
}
