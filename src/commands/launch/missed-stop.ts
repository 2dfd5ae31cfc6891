import { lookUp } from '../../agor/daemon.ts';
import { isNewAgor, type Payload } from '../../agor/payload.ts';
import { textField } from '../../base/json.ts';
import { sleep } from '../../base/time.ts';
import type { Stop } from './stop.ts';

const POLL_MS = 1000;

/**
 * Old Agor keeps one process id per session, and forgets it when any launcher of that session exits. A prompt that
 * starts while the last one's sandbox is still being removed therefore never gets its SIGTERM. Agor does still mark
 * the task as stopped, so the launcher looks for that.
 */
export async function catchMissedStop(payload: Payload, stop: Stop): Promise<void> {
  if (payload.command !== 'prompt' || isNewAgor(payload)) return;
  do await sleep(POLL_MS);
  while (textField(await lookUp(payload, 'tasks', payload.params.taskId), 'status') !== 'stopped');
  stop.now('SIGTERM');
}
