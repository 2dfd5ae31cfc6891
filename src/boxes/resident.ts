import type { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { Exit, Failure } from '../base/failure.ts';
import { randomHex } from '../base/ids.ts';
import type { Log } from '../base/log.ts';
import { type RunningJob, startJob } from '../sandbox/job.ts';
import { planJob } from '../sandbox/job-plan.ts';
import type { Entrance } from './command.ts';

const RESTART_MS = 1000;

async function start({ handle, plan, setup }: Entrance, key: string | undefined, log: Log): Promise<RunningJob> {
  const record = (stream: Readable) => void stream.on('data', (chunk) => log.record('resident', chunk));
  // The first job writes the files of the guest's home.
  const job = planJob(plan, `resident_${randomHex(6)}`, [], { homeFiles: setup.homeFiles });
  const io = {
    key,
    keyFile: setup.keyFile,
    stdout: record,
    stderr: record,
    say: (message: string) => log.note(message),
  };
  const running = await startJob(handle, plan, job, { ...io, isMain: true });
  const end = await Promise.race([running.started, running.ended]);
  if (!end) return running;
  throw (
    end.failure ??
    new Failure(Exit.sandbox, `the guest launcher exited with code ${end.code}.`, 'Run "agor-sandbox doctor".')
  );
}

/**
 * Keeps a guest launcher with no command in the box. It holds the box's network, its forwards and its published ports. A
 * command may kill it on a VM, so it is started again.
 */
export async function keepResident(entrance: Entrance, key: string | undefined, log: Log): Promise<() => RunningJob> {
  let running = await start(entrance, key, log);
  const restart = async () => {
    for (await running.ended; ; await running.ended) {
      await sleep(RESTART_MS);
      if (!entrance.handle.isOpen()) return;
      running = await start(entrance, key, log).catch(() => running);
    }
  };
  restart().catch(() => {});
  return () => running;
}
