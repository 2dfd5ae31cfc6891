import { readFileSync, readSync, writeSync } from 'node:fs';
import { constants } from 'node:os';
import { dirname, join } from 'node:path';
import { openChannel } from './channel.ts';
import { Children, stopJob } from './children.ts';
import { dial } from './dial.ts';
import { type Dial, openForward } from './forward.ts';
import {
  CHANNEL_VARIABLE,
  type Job,
  NODE_CA_VARIABLE,
  REDIRECT_VARIABLE,
  type Status,
  statusLine,
  TUNNEL_VARIABLE,
} from './job.ts';
import { killJob } from './kill.ts';
import { expandHome, makeFile, makeHomeFiles, makeLink } from './paths.ts';
import { startSidecar } from './sidecar.ts';
import { commandStdio, patiently } from './stdio.ts';

/*
 * The first program in every sandbox.
 *   launcher.cjs JOB_FILE -- COMMAND...   prepares the guest, runs the command, and exits with its status
 *   launcher.cjs --stop JOB_FILE          passes SIGTERM to that command, where there is no channel
 *   launcher.cjs --kill JOB_FILE          the same, then kills all that the command started; exits 0 if nothing is left
 */

const NOT_STARTED = 6;
/** Shorter than the two seconds that the host waits. */
const STOP_GRACE_MS = 1700;

function report(status: Status): void {
  patiently(() => writeSync(2, statusLine(status)));
}

function fail(message: string, exitCode?: number): never {
  report({ event: 'failed', message, exitCode });
  process.exit(exitCode ?? NOT_STARTED);
}

/** Reads no further than asked, since the rest of stdin is the command's. */
function readStdin(length: number): string {
  const bytes = Buffer.alloc(length);
  for (let filled = 0; filled < length; ) {
    const count = patiently(() => readSync(0, bytes, filled, length - filled, null));
    if (count === 0) fail('stdin did not reach the sandbox.');
    filled += count;
  }
  return bytes.toString();
}

/** Opens the channel, if the backend gave one. */
async function connectToHost(job: Job): Promise<{ dial: Dial; env?: Record<string, string> }> {
  const fd = process.env[CHANNEL_VARIABLE];
  if (fd === undefined) return { dial };
  delete process.env[CHANNEL_VARIABLE];
  const forwarded = new Set(job.forwards.flatMap(({ port, at }) => (at ? [] : port)));
  const throughGate: Dial = ({ host }, port) => channel.tunnel(`${host}:${port}`);
  const channel = await openChannel(Number(fd), (order) => {
    if ('signal' in order) return process.kill(process.pid, order.signal);
    if (forwarded.has(order.forward)) return undefined;
    forwarded.add(order.forward);
    const routes = [{ host: 'localhost', proxied: true }];
    return openForward({ host: 'localhost', port: order.forward, routes }, throughGate).catch(() => {});
  });
  return { dial: throughGate, env: { ...channel.env, [TUNNEL_VARIABLE]: '1' } };
}

async function openForwards(job: Job, dial: Dial): Promise<Record<string, number>> {
  const redirects: Record<string, number> = {};
  for (const forward of job.forwards) {
    const { host, port } = forward;
    const standIn = await openForward(forward, dial).catch((error: Error) => {
      report({ event: 'unreachable', host, port, message: error.message });
      process.exit(NOT_STARTED);
    });
    if (standIn !== undefined) redirects[`${host.replace(/^\[|\]$/g, '')}:${port}`] = standIn;
  }
  return redirects;
}

async function runJob(jobFile: string, argv: string[]): Promise<void> {
  const job: Job = JSON.parse(readFileSync(jobFile, 'utf8'));
  const secrets: Record<string, string> = job.secretsOnStdin ? JSON.parse(readStdin(Number(`0x${readStdin(8)}`))) : {};
  for (const { path, target } of job.links) makeLink(expandHome(path), target);
  for (const [path, text] of Object.entries(job.files ?? {})) makeFile(expandHome(path), text);
  makeHomeFiles(job.homeFiles ?? []);
  if (job.cwd !== undefined) process.chdir(job.cwd);
  const PATH = [...job.path.map(expandHome), process.env.PATH].join(':');
  const host = await connectToHost(job);
  const env: NodeJS.ProcessEnv = {
    ...process.env,
    ...host.env,
    ...secrets,
    ...job.env,
    PATH,
    PWD: job.cwd ?? process.cwd(),
  };
  for (const name of job.unset ?? []) delete env[name];
  env.NODE_EXTRA_CA_CERTS ??= env[NODE_CA_VARIABLE];
  const redirects = await openForwards(job, host.dial);
  if (host.env || Object.keys(redirects).length > 0) {
    env[REDIRECT_VARIABLE] = JSON.stringify(redirects);
    env.NODE_OPTIONS = `--require ${JSON.stringify(join(dirname(process.argv[1] ?? ''), 'redirect.cjs'))}`;
  }

  const children = new Children(jobFile);
  for (const sidecar of job.sidecars) env[sidecar.urlVariable] = await startSidecar(sidecar, children, env, fail);
  const command = children.start(argv, env, await commandStdio(job, children));
  command.on('spawn', () => report({ event: 'started' }));
  command.on('error', (error: NodeJS.ErrnoException) =>
    fail(`${argv[0]} could not be started in the sandbox (${error.code}).`, error.code === 'ENOENT' ? 127 : 126),
  );
  command.on('exit', (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : (code ?? 1)));
  for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP'] as const) {
    process.on(signal, () => {
      command.kill(signal);
      setTimeout(() => process.exit(128 + constants.signals[signal]), STOP_GRACE_MS);
    });
  }
}

const [first = '', second = '', ...command] = process.argv.slice(2);
if (first === '--stop') process.exitCode = stopJob(second) ? 0 : 1;
else if (first === '--kill') killJob(second, STOP_GRACE_MS).then((isGone) => process.exit(isGone ? 0 : 1));
else runJob(first, command).catch((error: Error) => fail(`${error.message}.`));
