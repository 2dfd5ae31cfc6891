import { ownCallsOf } from '../agents/tools.ts';
import { adviceOnTurn } from '../agor/advice.ts';
import { watchForMissedStop } from '../agor/daemon.ts';
import { executorJob } from '../agor/executor-job.ts';
import { daemonFilter } from '../agor/filter/filter.ts';
import { noticeClosedModel, noticeLoneWord } from '../agor/model-checks.ts';
import { Notices } from '../agor/notices.ts';
import type { Stop } from '../agor/stop.ts';
import { secretsOf, type Task } from '../agor/task.ts';
import { examineHost } from '../agor/turn.ts';
import { requireSecrets } from '../backends/backends.ts';
import { Exit, Failure } from '../base/failure.ts';
import type { Log } from '../base/log.ts';
import { secretValues } from '../base/redact.ts';
import { flushOutput, keepStart, relayTo } from '../base/relay.ts';
import { takeLease, tearDownEarly } from '../lease/owner.ts';
import { isMarkedStopped } from '../lease/stop-marks.ts';
import { readKeyFile } from '../model/key-file.ts';
import { sandboxName } from '../model/layout.ts';
import { tidyInBackground } from '../sandbox/housekeeping.ts';
import { type RunningJob, startJob } from '../sandbox/job.ts';
import { openSandbox, prepareSandbox } from '../sandbox/open.ts';
import type { LoadServices } from '../sandbox/services.ts';
import { keepSummary, placeOfWork } from '../sandbox/summary.ts';
import { endWriting, firstOf, writerIn } from '../sandbox/writing.ts';
import type { Settings } from '../settings/settings.ts';
import { type HostFindings, taskSpec } from './launch/plan.ts';
import { withStateFolder } from './launch/state-folder.ts';

function refuseIfStopped({ id }: Task, { stateDir }: Settings): void {
  if (id === undefined || !isMarkedStopped(stateDir, id)) return;
  throw new Failure(
    Exit.refused,
    `task ${id} was stopped by "agor-sandbox cleanup" before it started.`,
    'Send a new prompt.',
  );
}

/** Plans the sandbox around a state folder, and takes its lease or a prewarmed one's. */
async function leaseSandbox(task: Task, found: HostFindings, log: Log) {
  const { settings, services, backend } = found;
  // Only a prompt has a next turn, and services start anew with each.
  const wantsSpares = settings.prewarm > 0 && !services && task.command === 'prompt' && !backend.driver.isOnePerJob;
  const spares = wantsSpares ? await import('./launch/prewarm.ts') : undefined;
  return withStateFolder(task, settings.stateDir, found, async (state) => {
    const findings = { ...found, state };
    const spec = taskSpec(task, findings);
    const prepared = await prepareSandbox(spec, sandboxName(settings.prefix, task.id));
    const spare = await spares?.claimPrewarmed(task, findings, prepared.plan, log.file);
    const details = { worktree: findings.workspace?.worktree, taskId: task.id, stateFolder: state, logFile: log.file };
    const lease =
      spare?.lease ?? (await takeLease(settings.stateDir, { ...details, name: prepared.plan.name, kind: 'task' }));
    log.note(`${task.command} runs in ${spare ? 'prewarmed ' : ''}sandbox ${lease.name} on ${backend.name}.`);
    const open = async () => (spare ? { plan: spare.plan, secrets: {} } : openSandbox(spec, prepared, lease, log));
    return { findings, lease, open, prewarmNext: async () => spares?.prewarmNext(task, findings) };
  });
}

/**
 * The main job: runs one of Agor's commands in a sandbox of its own, and returns the executor's exit code.
 * The lease ties the teardown to the end of this process, however that comes.
 */
export async function launch(
  task: Task,
  general: Settings,
  log: Log,
  stop: Stop,
  services: LoadServices,
): Promise<number> {
  const say = (message: string) => log.say(message);
  const found = await examineHost(task, general, services, say);
  const { settings, backend, workspace } = found;
  const hidden = [
    backend.key,
    ...secretValues(found.variables),
    ...settings.secret.map(({ name, file }) => readKeyFile(file, name)).filter((value) => typeof value === 'string'),
  ];
  log.secrets.hide(...hidden);
  if (found.problems[0]) throw found.problems[0];
  await requireSecrets(backend);
  found.warnings.forEach(say);

  const { findings, lease, open, prewarmNext } = await leaseSandbox(task, found, log);
  const about = { task: task.id, user: task.user, tool: task.tool, ...placeOfWork(workspace, settings) };
  const addToSummary = keepSummary(log.file, { name: lease.name, kind: 'task', backend: backend.name, ...about });
  refuseIfStopped(task, settings);
  void watchForMissedStop(task, () => stop.now('SIGTERM'));
  await tidyInBackground(settings.stateDir);
  const { plan: sandbox, secrets: tokens } = await open();

  let running: RunningJob | undefined;
  const notices = new Notices(task, log, settings.stateDir, workspace?.worktree);
  const publisher =
    settings.publish.length > 0 && task.command === 'prompt' ? await import('../gate/publish.ts') : undefined;
  const ports = (await publisher?.publishPorts(settings.publish, () => running)) ?? [];
  if (publisher) addToSummary({ ports });
  // They hold for every turn, so a conversation is told only at its first.
  if (!findings.session?.hasEarlierTasks) notices.addSaid(findings.gitGaps);
  noticeLoneWord(task, sandbox, notices);
  noticeClosedModel(task, findings, sandbox, notices);
  const filter = daemonFilter(task, {
    settings,
    variables: { ...found.variables, ...task.env },
    worktree: workspace?.worktree,
    log,
    tell: (message) => notices.onEvent({ advice: message }),
  });
  const { plan, input, secrets, fromPayload, binds } = await executorJob(
    task,
    findings,
    { sandbox, tokens, ports, filter },
    log,
  );
  await notices.begin();
  refuseIfStopped(task, settings);

  const output = keepStart();
  const relay = (name: 'stdout' | 'stderr') =>
    relayTo(process[name], (chunk) => {
      log.record(name, chunk);
      output.watch(chunk);
    });
  running = await startJob(lease, sandbox, plan, {
    input,
    secrets,
    key: backend.key,
    keyFile: settings.usaiKeyFile,
    fromPayload,
    held: filter?.vault.secrets,
    handlers: filter && [filter.handler],
    hidden: [...hidden, ...secretsOf(task.payload)],
    binds,
    writer: writerIn(lease, sandbox, lease.name),
    isMain: true,
    stdout: relay('stdout'),
    stderr: relay('stderr'),
    say,
    onEvent: (event) => notices.onEvent(event),
    quiet: ownCallsOf(task.tool),
    onListening(port) {
      for (const each of ports.filter((published) => published.port === port)) {
        notices.add(`while this prompt runs, ${publisher?.describePort(each)}`);
      }
      void notices.send();
    },
  });
  stop.onSignal(running.stop);
  const { code, failure } = await running.ended;
  await Promise.all([stop.unlessStopping(), flushOutput()]);

  // The token ends with this process, so the guard cannot wait for the teardown. That looks again, or reports a fault.
  if (!failure && firstOf(sandbox, 'ended') === 'ended') {
    const mayReturn = !backend.driver.isOnePerJob;
    const tell = (message: string) => notices.addUndone(message);
    await endWriting(settings.stateDir, sandbox, lease.name, tell, mayReturn).catch(() => {});
  }
  for (const message of await adviceOnTurn(task, code, output.text)) notices.add(message);
  await notices.send();
  if (failure) throw failure;
  await prewarmNext().catch(() => say('no sandbox could be prewarmed for the next prompt.'));
  await tearDownEarly(lease, say);
  return code;
}
