import type { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { translatorOf } from '../agents/usai/handler.ts';
import { Exit, Failure } from '../base/failure.ts';
import type { Log } from '../base/log.ts';
import { passOver } from '../protocol/debug.ts';
import type { JobOptions, RunningJob } from '../sandbox/job-types.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';

const RESTART_MS = 1000;

type Watch = Pick<JobOptions, 'guest' | 'onListening'>;

async function start(sandbox: Sandbox, log: Log, watch: Watch): Promise<RunningJob> {
  const record = (stream: Readable) => void stream.on('data', (chunk) => log.record('resident', chunk));
  const say = (message: string) => log.note(message);
  const job = { handlers: translatorOf(sandbox), command: [], stdout: record, stderr: record, say };
  const running = await sandbox.exec({ ...job, ...watch, role: 'resident' });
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
export async function keepResident(sandbox: Sandbox, log: Log, watch: Watch = {}): Promise<void> {
  let running = await start(sandbox, log, watch);
  const restart = async () => {
    for (await running.ended; ; await running.ended) {
      await sleep(RESTART_MS);
      if (!sandbox.lease.isOpen()) return;
      running = await start(sandbox, log, watch).catch(() => running);
    }
  };
  restart().catch(passOver('restarting the resident'));
}
