import { Failure } from '../../base/failure.ts';
import type { Log } from '../../base/log.ts';
import { findNode } from '../../base/node.ts';
import { ownFolder } from '../../base/paths.ts';
import { signal } from '../../base/processes.ts';
import { flushOutput, relayTo } from '../../base/relay.ts';
import { type Env, start } from '../../base/spawn.ts';
import { NO_HOOKS, withDisarming, withGitSettings } from '../../repo/git.ts';
import { hasWriters } from '../../repo/guard/baseline.ts';
import { disarm } from '../../repo/guard/disarm.ts';
import type { Settings } from '../../settings/settings.ts';
import { placeOf } from '../commands.ts';
import { executorCommand, findExecutor } from '../programs.ts';
import type { Stop } from '../stop.ts';
import type { Task } from '../task.ts';
import { confine, removeSandboxesIn } from './host-checks.ts';
import { concernedPaths, fileNamedBy, pathsRemovedBy } from './params.ts';

/** The environment in which host git runs nothing that a live task has planted. It throws if there is none. */
async function disarmedEnv(task: Task, stateDir: string, log: Log): Promise<Env> {
  if (!hasWriters(stateDir)) return process.env;
  return withDisarming(process.env, await disarm(stateDir, await concernedPaths(task), (message) => log.say(message)));
}

/** Runs one of Agor's own commands on the host, as Agor does without a template. Its stdout is not touched. */
export async function runOnHost(task: Task, settings: Settings, log: Log, stop: Stop): Promise<number> {
  const executor = findExecutor(settings);
  if (executor instanceof Failure) throw executor;
  const [removed, file] = [await pathsRemovedBy(task), fileNamedBy(task)];
  const afterwards = removed && (await removeSandboxesIn(task, settings, log, removed));
  const disarmed = await disarmedEnv(task, settings.stateDir, log);
  if (file !== undefined) await confine(task, file);

  const child = await start(executorCommand(findNode().path, executor.file), {
    // A person at a terminal expects their own hooks to run.
    env: placeOf(task, settings) === 'upkeep' ? withGitSettings(disarmed, NO_HOOKS) : disarmed,
    cwd: ownFolder(),
    input: JSON.stringify(task.payload),
    stdout: 'inherit',
    stderr: relayTo(process.stderr, (chunk) => log.record('stderr', chunk)),
  });
  stop.onSignal((name) => (signal(child.pid, name) ? child.exited : Promise.resolve()));
  const code = await child.exited;
  await Promise.all([stop.unlessStopping(), flushOutput()]);
  if (code === 0) await afterwards?.();
  return code;
}
