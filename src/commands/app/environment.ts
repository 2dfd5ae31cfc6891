import { notForUsers } from '../../sandbox/keeper.ts';
import type { Invocation } from '../../settings/settings.ts';
import { exec } from '../box/exec.ts';
import { run } from '../run.ts';
import { appOf, logs, stop } from './live.ts';
import { start } from './start.ts';

/* What new Agor's executor runs on the host in place of a repository's line of shell. See agor/upkeep/environment.ts. */

/** Such a line often leaves its server in the background, which would end with the shell. */
const AND_STAY = 'sh -c "$0" && exec sleep 2147483647';
const LOG_LINES = '100';

async function inApp(call: Invocation): Promise<number> {
  const app = appOf(call);
  return app?.state === 'running' ? exec({ ...call, words: [app.id], rest: ['sh', '-c', ...call.rest] }) : 0;
}

/** `app _environment ACTION DIR -- LINE` */
export async function runEnvironment(invocation: Invocation): Promise<number> {
  const [, action, ...words] = invocation.words;
  const call = { ...invocation, words };
  if (action === 'start') return start({ ...call, rest: ['sh', '-c', AND_STAY, ...call.rest] });
  if (action === 'logs') {
    await logs({ ...call, flags: { tail: LOG_LINES } });
    return inApp(call);
  }
  if (action === 'stop') {
    // It may well fail, since it sees none of the app's processes. They end with the sandbox.
    await inApp(call).catch(() => {});
    return stop(call);
  }
  if (action !== 'nuke') throw notForUsers();
  // As a turn, so that what it deletes can be brought back.
  return (await stop(call)) || run({ ...call, rest: ['sh', '-c', ...call.rest] }, true);
}
