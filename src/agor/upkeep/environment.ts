import { isIP } from 'node:net';
import * as z from 'zod/mini';
import { Exit, Failure } from '../../base/failure.ts';
import { someText } from '../../base/json.ts';
import { launcherCommand } from '../../base/package.ts';
import { quoteWords } from '../../base/shell.ts';
import { isNear } from '../../net/addresses.ts';
import { bareHost, isLowPort, isWebUrl, urlHostPort } from '../../net/hosts.ts';
import { formatPublished } from '../../settings/development-options.ts';
import { lookUp } from '../daemon.ts';
import type { Task } from '../task.ts';
import { upkeepParams } from './params.ts';

/*
 * New Agor's environment commands. Its executor runs on the host, and reports to the daemon as it always does. Each
 * line of shell that it would run there is replaced by a call of `agor-sandbox app`, which runs that line in a sandbox.
 */

const LINES = new Map(['start', 'stop', 'nuke', 'logs'].map((action) => [`${action}Command`, action]));
const paramsSchema = z.object({ appUrl: someText, action: someText });

function refusal(task: Task, why: string, fix: string): Failure {
  return new Failure(Exit.refused, `${task.command} is refused, because ${why}.`, fix);
}

/** The ports of the app's address and of its health check. A name may be a reverse proxy's, so it means loopback. */
function publishFlags(urls: (string | undefined)[]): string[] {
  const places = urls.flatMap((url) => (url && isWebUrl(url) ? urlHostPort(url) : []));
  const wanted = places
    .filter((place) => !isLowPort(place))
    .map(({ host, port }) => {
      const isOwn = isIP(bareHost(host)) !== 0 && isNear(bareHost(host));
      return formatPublished({ address: isOwn && host !== '127.0.0.1' ? host : undefined, hostPort: port, port });
    });
  return [...new Set(wanted)].flatMap((each) => ['--publish', each]);
}

/** `settingsArgv` are the launcher's own settings, as flags. */
export async function throughApp(task: Task, settingsArgv: string[]): Promise<Task> {
  const { branchId, branchPath } = upkeepParams(task);
  const { appUrl, action = 'logs' } = paramsSchema.parse(task.payload.params);
  const branch = await lookUp(task, 'branches', branchId);
  const directory = branchPath ?? branch.path;
  if (!directory?.startsWith('/'))
    throw refusal(task, 'the daemon did not say where the branch is', 'Check that it is running, and try again.');
  const unknown = () =>
    refusal(task, 'it would run something that this version does not know', 'Upgrade agor-sandbox.');
  if (action !== 'restart' && !LINES.has(`${action}Command`)) throw unknown();

  const [node = '', launcher = ''] = launcherCommand();
  const replace = ([key, line]: [string, unknown]) => {
    if (!/command$/i.test(key) || !line) return [key, line];
    const step = LINES.get(key);
    if (step === undefined || typeof line !== 'string') throw unknown();
    if (/^\s*agor-sandbox app\b/.test(line)) {
      const fix = 'In the repository\'s environment, write the server\'s own commands, such as "npm run dev".';
      throw refusal(task, 'this Agor runs its commands in the app by itself', fix);
    }
    const ports = step === 'start' ? publishFlags([appUrl, branch.health_check_url]) : [];
    const words = [node, '--', launcher, 'app', '_environment', step, directory, ...settingsArgv, ...ports, '--', line];
    return [key, `exec ${quoteWords(words)}`];
  };
  const params = Object.fromEntries(Object.entries(task.payload.params).map(replace));
  // One user's variables must reach neither a shell on the host nor an app that every user's agent can edit.
  return { ...task, payload: { ...task.payload, params, env: undefined } };
}
