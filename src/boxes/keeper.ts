import { setTimeout as sleep } from 'node:timers/promises';
import { asFailure, Exit, Failure } from '../base/failure.ts';
import { Log } from '../base/log.ts';
import { onStopSignal } from '../base/signals.ts';
import { lastWords } from '../base/spawn.ts';
import { waitFor } from '../base/wait.ts';
import type { Call } from '../commands/flags.ts';
import { newLogPath } from '../model/log-files.ts';
import type { Settings } from '../settings/settings.ts';
import { bringUp, proveUsable } from './bring-up.ts';
import { type Entrance, keyFor, killAbandoned } from './command.ts';
import { readOrder } from './detach.ts';
import { endBox, markEnding } from './end.ts';
import { type Box, type Ending, readBox, updateBox } from './store/boxes.ts';
import { expireOld } from './store/expire.ts';
import { storeFolder } from './store/folders.ts';
import { now } from './store/ids.ts';
import { outputTail } from './store/output.ts';
import { isLive, readRun, runFolder } from './store/runs.ts';
import { startRun } from './supervisor.ts';

/* The keeper of one box. It owns the lease, so however this process ends, the sandbox goes with it. */

const SWEEP_MS = 500;
const MOST_NOTICES = 20;

const REMOVED: Ending = {
  reason: 'removed',
  failure: {
    exitCode: Exit.sandbox,
    what: 'its sandbox was removed by another command, as happens when Agor removes the branch.',
    fix: 'Create the box again.',
  },
};

async function sweep({ handle, plan }: Entrance, log: Log): Promise<void> {
  for (; ; await sleep(SWEEP_MS))
    await killAbandoned(handle, plan, (message) => log.note(message)).catch((error) =>
      log.note(asFailure(error).message),
    );
}

async function runSetup(settings: Settings, { id: boxId, setup }: Box, key: string | undefined): Promise<void> {
  if (!setup) return;
  const { stateDir } = settings;
  const started = await startRun(settings, { ...setup, boxId, key });
  const run = await waitFor(runFolder(stateDir, started), () => {
    const latest = readRun(stateDir, started) ?? { ...started, state: 'lost' as const };
    return isLive(latest) ? undefined : latest;
  });
  if (run.state === 'completed') return;
  const said = lastWords({ stdout: '', stderr: outputTail(runFolder(stateDir, run), 4096).text }, 3);
  const how = run.exitStatus === undefined ? `is ${run.state}` : `exited with code ${run.exitStatus}`;
  throw new Failure(
    Exit.sandbox,
    `--setup ${how}: ${said}.`,
    `"agor-sandbox box runs output ${boxId}" has all of its output.`,
  );
}

async function keep(settings: Settings, box: Box, entrance: Entrance, log: Log): Promise<Ending> {
  const { stateDir } = settings;
  const { id, work } = box;
  const key = await keyFor(entrance, (message) => log.note(message));
  await runSetup(settings, box, key);
  if (work) await startRun(settings, { ...work, boxId: id, key });
  else if (!box.setup) await proveUsable(settings, entrance, key);
  const expiry = Date.now() + box.ttlMs;
  const times = { startedAt: now(), expiresAt: new Date(expiry).toISOString() };
  await updateBox(stateDir, id, ({ ending }) => (ending ? undefined : { state: 'running', ...times }));
  void sweep(entrance, log);
  return waitFor(storeFolder(stateDir, 'live'), (): Ending | undefined => {
    const isOpen = entrance.handle.isOpen();
    const ending = readBox(stateDir, id)?.ending;
    if (ending || !isOpen) return ending ?? REMOVED;
    const run = work && readRun(stateDir, { boxId: id, id: work.runId });
    if (work && !(run && isLive(run))) return { reason: 'finished' };
    return Date.now() >= expiry ? { reason: 'ttl' } : undefined;
  });
}

export async function runKeeper({ settings, services }: Call): Promise<number> {
  const { stateDir } = settings;
  const { boxIds, key, variables = {} } = readOrder();
  const [id = ''] = boxIds;
  // The local backend looks for it there. No child inherits it.
  if (key !== undefined) process.env.USAI_API_KEY = key;
  // Without a dot in its label, `logs` would take it for the last prompt's.
  const log = new Log(newLogPath(stateDir, `keeper.${id}`));
  const signalled = new Promise<Ending>((resolve) => onStopSignal(() => resolve({ reason: 'requested' })));
  const live = async () => {
    const box = await updateBox(stateDir, id, () => ({ logFile: log.file }));
    expireOld(stateDir);
    const notices: string[] = [];
    log.onSay = (message) => notices.length < MOST_NOTICES && notices.push(message);
    const { entrance, ports } = await bringUp(settings, box, log, services, variables);
    if (notices.length + ports.length > 0) await updateBox(stateDir, id, () => ({ notices, ports }));
    return keep(settings, box, entrance, log);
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
