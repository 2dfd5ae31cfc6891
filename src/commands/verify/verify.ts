import { accessSync, constants, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { driverOf } from '../../backends/backends.ts';
import { asFailure, Exit, Failure } from '../../base/failure.ts';
import { removeTree } from '../../base/files.ts';
import { print, printJson, warn } from '../../base/output.ts';
import { isDirectory } from '../../base/paths.ts';
import { quoteWord } from '../../base/shell.ts';
import { onStopSignal, signalExitCode } from '../../base/signals.ts';
import { listLeases } from '../../lease/lease.ts';
import { type HostPort, parseHostPort } from '../../net/hosts.ts';
import type { Invocation } from '../../settings/settings.ts';
import { runEmbedded } from './embedded.ts';
import type { Evidence } from './evidence.ts';
import { exitCodeOf, judge } from './judge.ts';
import { runLive } from './live.ts';
import { makeScratch } from './scratch.ts';
import { asMarkdown, asOverview, asText } from './transcript.ts';

/** Checked first, since a run can take minutes. */
function checkFlags({ flags }: Invocation): void {
  const needsAgor = ['credentials', 'model', 'tool'].find(
    (flag) => flags[flag] !== undefined && flags.agor === undefined,
  );
  if (needsAgor) throw new Failure(Exit.usage, `--${needsAgor} is for a run against a live daemon.`, 'Add --agor URL.');
  if (typeof flags.out !== 'string') return;
  try {
    accessSync(dirname(resolve(flags.out)), constants.W_OK);
    if (!isDirectory(resolve(flags.out))) return;
  } catch {
    // Reported below.
  }
  throw new Failure(Exit.usage, `--out ${flags.out} cannot be written.`, 'Name a file in a folder that exists.');
}

function readDeniedHost(text: string | boolean | undefined): HostPort | undefined {
  const host = typeof text === 'string' ? parseHostPort(text) : undefined;
  if (host || text === undefined) return host;
  throw new Failure(Exit.usage, '--denied-host must be a host with an optional port.', 'For example: example.org:443');
}

function removeScratch(scratch: string): void {
  const stateDir = join(scratch, 'state');
  if (listLeases(stateDir).leases.length === 0) removeTree(scratch);
  else warn(`a sandbox is left. Run "agor-sandbox gc --state-dir ${quoteWord(stateDir)}", then delete ${scratch}.`);
}

export async function run(invocation: Invocation): Promise<number> {
  const { settings, flags } = invocation;
  checkFlags(invocation);
  const deniedHost = readDeniedHost(flags['denied-host']);
  let stoppedWith: number | undefined;
  const interrupted = new Promise<void>((resolve) => {
    onStopSignal((signal) => {
      stoppedWith = signalExitCode(signal);
      resolve();
    });
  });
  const evidence: Evidence = { standIns: [] };
  const scratch = makeScratch((await driverOf(settings.backend)).scratchParent?.(settings));
  try {
    const trial = { scratch, evidence, interrupted, deniedHost };
    await (flags.agor ? runLive(invocation, trial) : runEmbedded(settings, trial));
  } catch (error) {
    evidence.blocked = asFailure(error);
    if (evidence.blocked.exitCode === Exit.usage) throw error;
  } finally {
    removeScratch(scratch);
  }
  if (stoppedWith !== undefined) return stoppedWith;

  const transcript = judge(evidence);
  const hasPassed = [...transcript.stages, ...transcript.negatives].every(({ status }) => status === 'PASS');
  if (settings.json) printJson(transcript);
  else print(hasPassed && !flags.verbose && !flags.out ? asOverview(transcript) : asText(transcript));
  if (typeof flags.out === 'string') writeFileSync(flags.out, asMarkdown(transcript, new Date()));
  return exitCodeOf(transcript);
}
