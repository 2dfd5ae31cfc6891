import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, lstatSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Duplex } from 'node:stream';
import { passOver } from '../protocol/debug.ts';
import type { Job } from '../protocol/job.ts';
import { type Loading, PRELOAD_VARIABLE, type Reads, type Standby } from '../protocol/standby.ts';
import { type Children, send } from './children.ts';
import { changesTo, nodeProgram, searchPath, withPreload } from './command.ts';
import { borrowPipes, type Pipes } from './pipes.ts';
import { trustedByNode } from './trust.ts';

/* An executor that was started before its job. Nothing here writes to the home, which another turn may be using. */

/** What Node and the C library read by themselves, unseen. `whyNot` compares two of Node's by their meaning. */
const READ_AT_START =
  /^(NODE_(?!OPTIONS$|EXTRA_CA_CERTS$|COMPILE_CACHE$)\w+|(LD|LC|UV|OPENSSL)_\w+|LANG|TZ|HOME|TMPDIR)$/;

export interface Ahead {
  standby: Standby;
  command: ChildProcess;
  pipes: Pipes;
  /** The real paths of its program and its folder, and the text of its extra authorities. */
  origin: string;
  /** The variables that it saw, and those of them that it asked for. */
  env: NodeJS.ProcessEnv;
  reads: Reads;
}

function originOf(argv: string[], path: string | undefined, cwd: string, authorities: string): string {
  return JSON.stringify([argv, nodeProgram(argv, path), realpathSync(cwd), authorities]);
}

/** The job's variables, as far as they are known. */
function expectedEnv({ env, path, cwd, unset = [], lastingHome: HOME = process.env.HOME }: Standby): NodeJS.ProcessEnv {
  const all: NodeJS.ProcessEnv = { ...process.env, HOME, ...env, PATH: searchPath(path, HOME), PWD: cwd };
  for (const name of unset) delete all[name];
  return { ...all, [PRELOAD_VARIABLE]: '' };
}

/** A module may pick variables from the list of names, so those that are withheld are there, with no job's value. */
function standIns(names: string[]): Record<string, string> {
  return Object.fromEntries(names.map((name) => [name, 'withheld until the claim']));
}

function namesIn({ env, withheld, ofJob }: Loading): string {
  return JSON.stringify([Object.keys(env).sort(), withheld.toSorted(), ofJob.toSorted()]);
}

/** Resolves once the executor has loaded. Undefined if it cannot be started ahead. */
export async function startAhead(standby: Standby, argv: string[], children: Children): Promise<Ahead | undefined> {
  const { loading, cwd = '/', trust = '' } = standby;
  // An agent can write to the home and to Node's cache of compiled code, so neither may lead to code that runs now.
  const { PATH } = process.env;
  if (!nodeProgram(argv, PATH) || !lstatSync(loading.notes, { throwIfNoEntry: false })?.isFile()) return undefined;
  const known = expectedEnv(standby);
  const env = { ...standIns(loading.ofJob), ...known };
  const authorities = trustedByNode(trust, known);
  const origin = originOf(argv, PATH, cwd, authorities);
  const file = join(mkdtempSync(join(tmpdir(), 'agor-sandbox-')), 'authorities.pem');
  writeFileSync(file, authorities);
  const safe = { ...known, PATH, HOME: undefined, NODE_PATH: undefined, NODE_COMPILE_CACHE: undefined };
  const order = { notes: loading.notes, payloadEnv: { ...loading.env, ...standIns(loading.withheld) } };

  const pipes = await borrowPipes();
  process.chdir(cwd);
  if (standby.umask !== undefined) process.umask(standby.umask);
  const start = withPreload({ ...safe, NODE_EXTRA_CA_CERTS: file }, env, order);
  const command = children.start(argv, start, [...pipes.theirs, 'pipe']).on('error', passOver('an executor ahead'));
  const lines = createInterface({ input: command.stdio[3] as Duplex }).on('error', passOver('an executor ahead'));
  const [said] = await Promise.race([once(lines, 'line'), once(lines, 'close')]);
  rmSync(dirname(file), { recursive: true });
  return said === undefined ? undefined : { standby, command, pipes, origin, env, reads: JSON.parse(said) };
}

/** How this executor differs from the one that a cold start of the job would make, if it does. */
export function whyNot(ahead: Ahead, job: Job, argv: string[], env: NodeJS.ProcessEnv): string | undefined {
  const { standby, command, reads } = ahead;
  if (command.exitCode !== null || command.signalCode !== null) return 'it has ended';
  const authorities = env.NODE_EXTRA_CA_CERTS ? readFileSync(env.NODE_EXTRA_CA_CERTS, 'latin1') : '';
  if (!job.loading || job.umask !== standby.umask || ahead.origin !== originOf(argv, env.PATH, '.', authorities))
    return 'its program, folder or authorities have changed';
  if (namesIn(job.loading) !== namesIn(standby.loading)) return 'a variable has been added or taken away';
  const { withheld } = job.loading;
  const [seen, wanted] = [
    { ...ahead.env, ...standby.loading.env },
    { ...env, ...job.loading.env },
  ];
  const early = [...Object.keys({ ...ahead.env, ...env }).filter((name) => READ_AT_START.test(name)), ...reads.early];
  const changed =
    early.find((name) => ahead.env[name] !== env[name]) ??
    reads.late.find((name) => seen[name] !== wanted[name] || withheld.includes(name));
  return changed && `it needs the variable ${changed} as it loads`;
}

/** Gives the executor the job's variables, and lets it go on. */
export function release({ command, env: before }: Ahead, env: NodeJS.ProcessEnv): ChildProcess {
  (command.stdio[3] as Duplex).end(JSON.stringify(changesTo(before, env)));
  return command;
}

export function discard({ command, pipes }: Ahead): void {
  if (command.pid) send(-command.pid, 'SIGKILL');
  for (const fd of [...pipes.theirs, ...pipes.ours]) closeSync(fd);
}
