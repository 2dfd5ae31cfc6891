import { watchForMissedStop } from '../../agor/daemon.ts';
import { secretsOf, type Task } from '../../agor/task.ts';
import type { Log } from '../../base/log.ts';
import { flushOutput, relayTo } from '../../base/relay.ts';
import { takeLease } from '../../lease/owner.ts';
import type { HostServices } from '../../sandbox/attachment.ts';
import { startJob } from '../../sandbox/job.ts';
import { sandboxName } from '../../sandbox/layout.ts';
import { openSandbox, prepareSandbox } from '../../sandbox/open.ts';
import { beginWriting } from '../../sandbox/writing.ts';
import type { Settings } from '../../settings/settings.ts';
import { adviser } from './advice.ts';
import { brief } from './briefing.ts';
import { tidyInBackground } from './housekeeping.ts';
import { inspectHost, refuseIfStopped } from './inspect.ts';
import { planExecutor, taskSpec } from './plan.ts';
import { withStateFolder } from './state-folder.ts';
import type { Stop } from './stop.ts';

/**
 * The main job: runs one of Agor's commands in a sandbox of its own, and returns the executor's exit code.
 * There is no teardown here. The lease ties it to the end of this process, however that comes.
 */
export async function launch(
  task: Task,
  settings: Settings,
  log: Log,
  stop: Stop,
  services?: HostServices,
): Promise<number> {
  const { stateDir } = settings;
  const { id: taskId } = task;
  const found = { ...(await inspectHost(task, settings, log)), services };
  const { key } = found.backend;
  // Only a prompt has a next turn, and services start anew with each.
  const wantsSpares =
    settings.prewarm > 0 && !services && task.command === 'prompt' && !found.backend.driver.isOnePerJob;
  const spares = wantsSpares ? await import('./prewarm.ts') : undefined;
  const { facts, spec, prepared, spare, lease, handover } = await withStateFolder(
    task,
    stateDir,
    found,
    async (state) => {
      const facts = { ...found, state };
      const spec = taskSpec(task, settings, facts);
      const prepared = await prepareSandbox(spec, sandboxName(settings.prefix, taskId));
      const spare = await spares?.claimPrewarmed(task, settings, facts, prepared.plan, log.file);
      const details = { worktree: facts.workspace?.worktree, taskId, stateFolder: state, logFile: log.file };
      const lease = spare?.lease ?? (await takeLease(stateDir, { ...details, name: prepared.plan.name, kind: 'task' }));
      return { facts, spec, prepared, spare, lease };
    },
  );
  log.note(`${task.command} runs in ${spare ? 'prewarmed ' : ''}sandbox ${lease.name} on ${facts.backend.name}.`);
  refuseIfStopped(task, settings);
  void watchForMissedStop(task, () => stop.now('SIGTERM'));
  await tidyInBackground(stateDir);

  const { plan: sandbox, secrets: tokens } = spare
    ? { plan: spare.plan, secrets: {} }
    : await openSandbox(spec, prepared, lease, log);
  const executor = planExecutor(task, settings, facts, sandbox);
  const { job, input, secrets } = await brief(task, settings, facts, executor, tokens, handover, log);
  const binds = await beginWriting(lease, sandbox, lease.name);
  refuseIfStopped(task, settings);

  const advice = adviser();
  const relay = (name: 'stdout' | 'stderr') =>
    relayTo(process[name], (chunk) => {
      log.record(name, chunk);
      advice.watch(chunk);
    });
  const running = await startJob(lease, sandbox, job, {
    input,
    secrets,
    key,
    hidden: secretsOf(task.payload),
    binds,
    stdout: relay('stdout'),
    stderr: relay('stderr'),
    say: (message) => log.say(message),
  });
  stop.onSignal(running.stop);
  const { code, failure } = await running.ended;
  await Promise.all([stop.unlessStopping(), flushOutput()]);
  if (failure) throw failure;

  for (const message of code === 0 ? [] : advice.found) {
    log.say(message);
    await (await import('../../agor/reply.ts')).tellUser(task, `agor-sandbox: ${message}`);
  }
  await spares
    ?.prewarmNext(task, settings, facts)
    .catch(() => log.say('no sandbox could be prewarmed for the next prompt.'));
  return code;
}
