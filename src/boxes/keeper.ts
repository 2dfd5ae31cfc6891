import { asFailure, Exit, Failure } from '../base/failure.ts';
import { Log } from '../base/log.ts';
import { isDirectory } from '../base/paths.ts';
import { onStopSignal } from '../base/signals.ts';
import { lastWords } from '../base/spawn.ts';
import { newLogPath } from '../model/log-files.ts';
import { keep } from '../sandbox/keeper.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Invocation, Settings } from '../settings/settings.ts';
import { bringUp, proveUsable } from './bring-up.ts';
import { readBoxOrder } from './detach.ts';
import { endBox, markEnding } from './end.ts';
import { type Box, type Ending, readBox, updateBox } from './store/boxes.ts';
import { expireOld } from './store/expire.ts';
import { storeFolder } from './store/folders.ts';
import { now } from './store/ids.ts';
import { outputTail } from './store/output.ts';
import { isLive, readRun, runFolder, untilEnded } from './store/runs.ts';
import { startRun } from './supervisor.ts';

/* What the keeper of a box does besides keeping it: its set-up, its work, and its record. */

const MOST_NOTICES = 20;

const REMOVED: Ending = {
  reason: 'removed',
  failure: {
    exitCode: Exit.sandbox,
    what: 'its sandbox was removed by another command, as happens when Agor removes the branch.',
    fix: 'Create the box again.',
  },
};

async function runSetup(settings: Settings, { id: boxId, setup }: Box): Promise<void> {
  if (!setup) return;
  const { stateDir } = settings;
  const run = await untilEnded(stateDir, await startRun(settings, { ...setup, boxId }));
  if (run.state === 'completed') return;
  const said = lastWords({ stdout: '', stderr: outputTail(runFolder(stateDir, run), 4096).text }, 3);
  const how = run.exitStatus === undefined ? `is ${run.state}` : `exited with code ${run.exitStatus}`;
  throw new Failure(
    Exit.sandbox,
    `--setup ${how}: ${said}.`,
    `"agor-sandbox box runs output ${boxId}" has all of its output.`,
  );
}

async function keepBox(settings: Settings, box: Box, sandbox: Sandbox, log: Log): Promise<Ending> {
  const { stateDir } = settings;
  const { id, work } = box;
  await runSetup(settings, box);
  if (work) await startRun(settings, { ...work, boxId: id });
  else if (!box.setup) await proveUsable(settings, sandbox);
  const expiry = box.isApp ? Number.POSITIVE_INFINITY : Date.now() + box.ttlMs;
  const times = { startedAt: now(), expiresAt: box.isApp ? undefined : new Date(expiry).toISOString() };
  await updateBox(stateDir, id, ({ ending }) => (ending ? undefined : { state: 'running', ...times }));
  const look = (isOpen: boolean): Ending | undefined => {
    const ending = readBox(stateDir, id)?.ending;
    if (ending || !isOpen || !work) return ending;
    if (box.isApp && !isDirectory(box.directory)) return REMOVED;
    const run = readRun(stateDir, { boxId: id, id: work.runId });
    return run && isLive(run) ? undefined : { reason: 'finished' };
  };
  const reason = await keep(sandbox, log, { expiresAt: expiry, watched: storeFolder(stateDir, 'live'), look });
  return typeof reason === 'object' ? reason : { removed: REMOVED, ttl: { reason: 'ttl' as const } }[reason];
}

export async function runKeeper({ settings }: Invocation): Promise<number> {
  const { stateDir } = settings;
  const { boxIds, variables = {} } = readBoxOrder();
  const [id = ''] = boxIds;
  // Without a dot in its label, `logs` would take it for the last prompt's.
  const log = new Log(newLogPath(stateDir, `keeper.${id}`));
  const signalled = new Promise<Ending>((resolve) => onStopSignal(() => resolve({ reason: 'requested' })));
  const live = async () => {
    const box = await updateBox(stateDir, id, () => ({ logFile: log.file }));
    expireOld(stateDir);
    const notices: string[] = [];
    log.onSay = (message) => notices.length < MOST_NOTICES && notices.push(message);
    const { sandbox, ports } = await bringUp(settings, box, log, variables);
    if (notices.length + ports.length > 0) await updateBox(stateDir, id, () => ({ notices, ports }));
    return keepBox(settings, box, sandbox, log);
  };
  const ending = await Promise.race([signalled, live()]).catch((error): Ending => {
    const { exitCode, what, fix } = asFailure(error);
    return { reason: 'error', failure: { exitCode, what: log.secrets.redact(what), fix } };
  });
  log.flush();
  const { reason, failure } = (await markEnding(stateDir, id, ending)).ending ?? ending;
  log.note(`${id} ends: ${failure ? `${failure.what} ${failure.fix}` : reason}`);
  await endBox(stateDir, id, ending);
  return 0;
}
