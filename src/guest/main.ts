import { existsSync, readFileSync, statSync, writeSync } from 'node:fs';
import { constants } from 'node:os';
import { patiently } from '../net/streams.ts';
import { passOver } from '../protocol/debug.ts';
import { closeInherited } from '../protocol/descriptors.ts';
import {
  CHANNEL_PATHS,
  CHANNEL_VARIABLE,
  type Job,
  NODE_CA_VARIABLE,
  OPTION_LISTS,
  STDIO_CHANNEL,
  type Status,
} from '../protocol/job.ts';
import { STANDBY_FLAG } from '../protocol/standby.ts';
import { carriedStdio } from './carried.ts';
import { dialledChannel, type GuestChannel, inheritedChannel } from './channel.ts';
import { type Children, titleFor } from './children.ts';
import { commandLine, searchPath } from './command.ts';
import { sendTheRest } from './connections.ts';
import { placeGitDir } from './git-dir.ts';
import { enterHome } from './home.ts';
import { killJob } from './kill.ts';
import { watchPorts } from './listening.ts';
import { openNetwork } from './network.ts';
import { fixFor } from './not-started.ts';
import { expandHome, makeFile, makeHomeFiles, makeLink } from './paths.ts';
import { placePnpmStore } from './pnpm.ts';
import { findOpenWay } from './reach.ts';
import { startSidecar } from './sidecar.ts';
import { passSignals, STOP_GRACE_MS } from './signals.ts';
import { childrenOf, standBy, takeAhead, takingNotes, untilClaimed } from './standby.ts';
import { ownStdio } from './stdio.ts';
import { missingForTerminal, startOnTerminal } from './terminal.ts';
import { addTrust } from './trust.ts';

/*
 * The first program in every sandbox.
 *   launcher.cjs JOB_FILE -- COMMAND...   prepares the guest, runs the command, and exits with its status
 *   launcher.cjs JOB_FILE --              prepares the guest, and stays to carry its connections
 *   launcher.cjs --ahead FILE             meets the host, and then takes its arguments from that file
 *   launcher.cjs --standby JOB_FILE ...   starts a spare's executor, and goes on once a task has claimed it
 *   launcher.cjs --kill JOB_FILE          ends that command and all that it started; exits 0 if nothing is left
 */

const NOT_STARTED = 6;

let channel: GuestChannel | undefined;
let stdio = ownStdio({});

/** Resolves once the host has it. With no way there, a failure is printed. */
async function report(status: Status): Promise<void> {
  const text = JSON.stringify(status, (_, value) => (typeof value === 'string' ? value.slice(0, 1000) : value));
  const sent = await channel?.post(CHANNEL_PATHS.status, text).catch(passOver('a report to the host'));
  if (!sent && 'message' in status) patiently(() => writeSync(2, `${status.message}\n`));
}

async function giveUp(status: Status, exitCode = NOT_STARTED): Promise<never> {
  await report(status);
  return stdio.exit(exitCode);
}

function fail(message: string, exitCode?: number, fix?: string): Promise<never> {
  return giveUp({ event: 'failed', message, exitCode, fix }, exitCode);
}

/** Opens the channel and the command's stdio, and reads the job. */
async function meetHost(args: string[]) {
  const way = process.env[CHANNEL_VARIABLE];
  delete process.env[CHANNEL_VARIABLE];
  channel = way === undefined ? undefined : await inheritedChannel(way);
  // This launcher may have been started ahead of its job, whose files are there once the host answers.
  if (way === STDIO_CHANNEL && args[0] === '--ahead') await standBy();
  if (channel && way === STDIO_CHANNEL) stdio = await carriedStdio(channel);
  const words: string[] = args[0] === '--ahead' ? JSON.parse(readFileSync(args[1] ?? '', 'utf8')) : args;
  if (words[0] === STANDBY_FLAG) {
    words.shift();
    await standBy();
    await untilClaimed(stdio);
  }
  const [jobFile = '', , ...argv] = words;
  process.title = titleFor(jobFile);
  const job: Job = JSON.parse(readFileSync(jobFile, 'utf8'));
  if (job.channel) channel = await dialledChannel(job.channel);
  if (!channel) throw new Error('the job names no channel');
  if (way !== STDIO_CHANNEL) stdio = job.carriesStdio ? await carriedStdio(channel) : ownStdio(job);
  return { job, jobFile, argv, channel };
}

async function runJob(args: string[]): Promise<void> {
  const { job, jobFile, argv, channel } = await meetHost(args);
  const length = job.secretsOnStdin ? Number(`0x${await stdio.read(8)}`) : 0;
  const secrets: Record<string, string> = length > 0 ? JSON.parse(await stdio.read(length)) : {};
  enterHome(job.lastingHome);
  for (const link of job.links) makeLink(link);
  const trouble = job.git && placeGitDir(job.git);
  if (trouble)
    await fail(`${trouble}.`, undefined, 'Use an image whose user can run "sudo mount", or --backend local.');
  for (const [path, text] of Object.entries(job.files ?? {})) makeFile(expandHome(path), text);
  makeHomeFiles(job.homeFiles ?? []);
  placePnpmStore(job.pnpmStore);
  if (job.cwd !== undefined && !existsSync(job.cwd)) {
    await fail(`the folder ${job.cwd} does not exist in the sandbox.`, 126, 'Create it, or correct --workdir.');
  }
  if (job.cwd !== undefined) process.chdir(job.cwd);
  if (job.umask !== undefined) process.umask(job.umask);
  const PATH = searchPath(job.path, process.env.HOME, secrets.PATH);
  const openWay = job.closed?.length && (await findOpenWay(job.closed));
  if (openWay) await giveUp({ event: 'exposed', message: openWay });
  const network = await openNetwork(job, channel, giveUp);
  const env: NodeJS.ProcessEnv = {
    ...process.env,
    ...network,
    ...job.env,
    ...secrets,
    PATH,
    PWD: job.cwd ?? process.cwd(),
  };
  for (const name of OPTION_LISTS) {
    if (secrets[name] && network[name]) env[name] = `${network[name]} ${secrets[name]}`;
  }
  for (const name of job.unset ?? []) delete env[name];
  if (job.trust) Object.assign(env, addTrust(job.trust, env));
  if (statSync(env[NODE_CA_VARIABLE] ?? '', { throwIfNoEntry: false })?.size) {
    env.NODE_EXTRA_CA_CERTS ??= env[NODE_CA_VARIABLE];
  }

  watchPorts(job, (port) => report({ event: 'listening', port }));
  const children = childrenOf(jobFile);
  for (const sidecar of job.sidecars) {
    env[sidecar.urlVariable] = await startSidecar(sidecar, children, env, fail);
  }
  if (argv.length > 0) return runCommand(job, argv, env, children);
  await report({ event: 'started' });
}

async function runCommand(job: Job, argv: string[], env: NodeJS.ProcessEnv, children: Children): Promise<void> {
  const missing = job.terminal && missingForTerminal(env.PATH);
  if (missing) {
    const fix = 'Install util-linux and coreutils in the image, or drop -t.';
    await fail(`a terminal needs "${missing}", which the sandbox does not have.`, 126, fix);
  }
  const words = commandLine(job, argv);
  const ahead = takeAhead(job, words, env);
  const [stdin = 0, stdout = 1, stderr = 2] = await stdio.open(children, ahead?.pipes);
  const fds = [stdin, stdout, job.mergeOutput ? stdout : stderr];
  await report({ event: 'started' });
  const command = job.terminal
    ? startOnTerminal(children, words, env, fds, job.terminal)
    : (ahead?.release() ?? children.start(words, takingNotes(job, words, env), fds));
  command.on('error', async ({ code }: NodeJS.ErrnoException) => {
    const fix = fixFor(argv, code);
    await fail(`${argv[0]} could not be started in the sandbox (${code}).`, code === 'ENOENT' ? 127 : 126, fix);
  });
  command.on('exit', async (code, signal) => {
    children.killAll();
    if (!(await sendTheRest(async () => channel?.post(CHANNEL_PATHS.sent).catch(passOver('a report to the host')))))
      await report({ event: 'unsent' });
    await stdio.exit(signal ? 128 + constants.signals[signal] : (code ?? 1));
  });
  passSignals(command, children, (code) => stdio.exit(code));
}

async function main(args: string[]): Promise<void> {
  const [first, jobFile = ''] = args;
  closeInherited();
  if (first !== '--kill') return runJob(args);
  process.exit((await killJob(jobFile, STOP_GRACE_MS)) ? 0 : 1);
}

main(process.argv.slice(2)).catch((error: Error) => fail(`${error.message}.`));
