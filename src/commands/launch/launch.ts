import { type Payload, secretsOf } from '../../agor/payload.ts';
import { tellUser } from '../../agor/reply.ts';
import type { Log } from '../../base/log.ts';
import { takeLease } from '../../lease/owner.ts';
import type { HostServices } from '../../sandbox/attachment.ts';
import { startJob } from '../../sandbox/job.ts';
import { sandboxName } from '../../sandbox/layout.ts';
import { openSandbox, previewSandbox } from '../../sandbox/open.ts';
import { beginWriting } from '../../sandbox/writing.ts';
import type { Settings } from '../../settings/settings.ts';
import { adviser } from './advice.ts';
import { brief } from './briefing.ts';
import { tidyInBackground } from './housekeeping.ts';
import { inspectHost, refuseIfStopped } from './inspect.ts';
import { catchMissedStop } from './missed-stop.ts';
import { planExecutor, taskSpec } from './plan.ts';
import { claimPrewarmed, prewarmNext } from './prewarm.ts';
import { flushOutput, relay } from './relay.ts';
import { withStateFolder } from './state-folder.ts';
import type { Stop } from './stop.ts';

/**
 * The main job: runs one of Agor's commands in a sandbox of its own, and returns the executor's exit code.
 * There is no teardown here. The lease ties it to the end of this process, however that comes.
 */
export async function launch(
  payload: Payload,
  settings: Settings,
  log: Log,
  stop: Stop,
  services?: HostServices,
): Promise<number> {
  const { stateDir } = settings;
  const { taskId } = payload.params;
  const found = { ...(await inspectHost(payload, settings, log)), services };
  const { key } = found.backend;
  const { facts, spec, preview, spare, lease, handover } = await withStateFolder(
    payload,
    stateDir,
    found,
    async (state) => {
      const facts = { ...found, state };
      const spec = taskSpec(payload, settings, facts);
      const preview = previewSandbox(spec, sandboxName(settings.prefix, taskId));
      const spare = await claimPrewarmed(payload, settings, facts, preview, log.file);
      const details = { worktree: facts.workspace?.worktree, taskId, stateFolder: state, logFile: log.file };
      const lease = spare ?? (await takeLease(stateDir, { ...details, name: preview.name, kind: 'task' }));
      return { facts, spec, preview, spare, lease };
    },
  );
  log.note(`${payload.command} runs in ${spare ? 'prewarmed ' : ''}sandbox ${lease.name} on ${facts.backend.name}.`);
  refuseIfStopped(payload, settings);
  void catchMissedStop(payload, stop);
  await tidyInBackground(stateDir);

  const { plan: sandbox, secrets: tokens } = spare
    ? { plan: previewSandbox(spec, spare.name), secrets: {} }
    : await openSandbox(spec, preview, lease, log);
  const executor = planExecutor(payload, settings, facts, sandbox);
  const { job, input, secrets } = await brief(payload, settings, facts, executor, tokens, handover, log);
  const binds = await beginWriting(lease, sandbox, lease.name);
  refuseIfStopped(payload, settings);

  const advice = adviser();
  const [stdout, stderr] = [relay('stdout', log, advice.watch), relay('stderr', log, advice.watch)];
  const running = await startJob(lease, sandbox, job, {
    input,
    secrets,
    key,
    hidden: secretsOf(payload),
    binds,
    stdout,
    stderr,
    say: (message) => log.say(message),
  });
  stop.onSignal(running.stop);
  const { code, failure } = await running.ended;
  await Promise.all([stop.unlessStopping(), flushOutput(process.stdout, process.stderr)]);
  if (failure) throw failure;

  for (const message of code === 0 ? [] : advice.found) {
    log.say(message);
    await tellUser(payload, `agor-sandbox: ${message}`);
  }
  await prewarmNext(payload, settings, facts, sandbox).catch(() =>
    log.say('no sandbox could be prewarmed for the next prompt.'),
  );
  return code;
}
