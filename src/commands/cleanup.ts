import { isatty } from 'node:tty';
import { readCleanupRequest } from '../agor/payload-reader.ts';
import { Exit, Failure } from '../base/failure.ts';
import { Log } from '../base/log.ts';
import { printJson } from '../base/output.ts';
import { listLeases } from '../lease/lease.ts';
import { markStopped } from '../lease/stop-marks.ts';
import { teardown } from '../sandbox/teardown.ts';
import type { Invocation } from '../settings/settings.ts';

/** Exit 0 promises Agor that the task's work is gone and cannot start later. */
export async function run({ settings }: Invocation): Promise<number> {
  const { stateDir } = settings;
  const taskId = isatty(0) ? undefined : await readCleanupRequest();
  if (taskId === undefined) {
    const fix = `Pipe in Agor's request, as in: echo '{"task_id":"ID"}' | agor-sandbox cleanup`;
    throw new Failure(Exit.input, 'the request on stdin names no task_id.', fix);
  }
  markStopped(stateDir, taskId);
  const { leases, damaged } = listLeases(stateDir);
  const own = leases.filter((lease) => lease.taskId === taskId);
  const outcomes = await Promise.all(
    own.map(async ({ name, logFile }) => {
      const { result, messages } = await teardown(stateDir, name);
      for (const message of messages) new Log(logFile).say(message);
      return result;
    }),
  );
  // A lease that cannot be read could be this task's.
  if (damaged[0]) throw damaged[0];
  if (outcomes.includes('kept')) {
    throw new Failure(
      Exit.sandbox,
      `task ${taskId} may still be running.`,
      'Run "agor-sandbox doctor", then this command again.',
    );
  }
  if (settings.json) printJson({ task_id: taskId, removed: own.map(({ name }) => name) });
  return 0;
}
