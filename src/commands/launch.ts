import type { Agent } from '../agents/agent.ts';
import { adviceOnLostConversation } from '../agor/advice.ts';
import { watchForMissedStop } from '../agor/daemon.ts';
import { executorJob } from '../agor/executor-job.ts';
import { executorSpec } from '../agor/executor-plan.ts';
import { noticesFor } from '../agor/model-checks.ts';
import { stampOf, wantsSpares } from '../agor/next-turn.ts';
import { promptsFor } from '../agor/permission.ts';
import type { Stop } from '../agor/stop.ts';
import { refuseIfStopped } from '../agor/stop.ts';
import type { Task } from '../agor/task.ts';
import type { Turn } from '../agor/turn.ts';
import { examineTurn } from '../agor/turn.ts';
import { agentOf } from '../agor/turn-agent.ts';
import { UserName } from '../agor/user-name.ts';
import { requireSecrets } from '../backends/backends.ts';
import type { Log } from '../base/log.ts';
import { secretValues } from '../base/redact.ts';
import { flushOutput, keepStart, relayTo } from '../base/relay.ts';
import { inStateDir } from '../lease/owner.ts';
import { sandboxName } from '../model/layout.ts';
import type { Spec } from '../model/spec.ts';
import { combine } from '../model/spec.ts';
import { tidyInBackground } from '../sandbox/housekeeping.ts';
import type { Opening } from '../sandbox/open.ts';
import { openSandbox } from '../sandbox/open.ts';
import { orderSpare } from '../sandbox/prewarm.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { NextJob } from '../sandbox/standby.ts';
import type { Settings } from '../settings/settings.ts';

export function specOf(turn: Turn, agent: Agent): Spec {
  return combine(agent.spec, executorSpec(turn), turn.spec);
}

function openFor(turn: Turn, agent: Agent, log: Log, stop: Stop): Promise<Sandbox> {
  const { task, settings } = turn;
  const opening: Opening = {
    name: sandboxName(settings.prefix, task.id),
    about: { kind: 'task', task: task.id, user: task.user, tool: task.tool },
    taskId: task.id,
    agentFolder: agent.folder,
    spareStamp: wantsSpares(turn) ? stampOf(turn) : undefined,
    isTurn: task.command === 'prompt',
    async onLeased() {
      await inStateDir(settings.stateDir, agent.onLeased);
      refuseIfStopped(task, settings);
      void watchForMissedStop(task, () => stop.now('SIGTERM'));
      await tidyInBackground(settings.stateDir);
    },
  };
  return openSandbox(turn, specOf(turn, agent), opening, log);
}

/** Orders a spare like this turn's sandbox. In the background it does the next prompt's `acq create` and `acq exec`. */
async function prewarm(
  turn: Turn,
  { folder: slot, ...agent }: Agent,
  { plan }: Sandbox,
  job: NextJob,
  userName?: string,
): Promise<void> {
  if (!wantsSpares(turn) || !slot) return;
  // The next prompt will not name the same uploads.
  const spec = specOf({ ...turn, uploads: [] }, agent);
  const about = { user: turn.task.user, userName, tool: turn.task.tool };
  await orderSpare(turn, { spec, job, slot, about, stamp: stampOf(turn), follows: plan.name });
}

/** The main job: runs one of Agor's commands in a sandbox of its own, and returns the executor's exit code. */
export async function launch(task: Task, settings: Settings, log: Log, stop: Stop): Promise<number> {
  const say = (message: string) => log.say(message);
  const turn = await examineTurn(task, settings, say); // the worktree, its git directory, the executor and the backend
  log.secrets.hide(turn.backend.key, ...secretValues(turn.variables));
  if (turn.problems[0]) throw turn.problems[0];
  await requireSecrets(turn.backend);
  turn.warnings.forEach(say);

  const agent = await agentOf(turn);
  const sandbox = await openFor(turn, agent, log, stop); // the lease, the exit hook, acq secret set, acq create
  const userName = new UserName(task, sandbox);
  const notices = noticesFor(turn, sandbox.plan, log);
  const prompts = promptsFor(turn);
  const job = await executorJob(turn, agent, sandbox, { notices, prompts, userName }, log);
  await notices.begin();
  refuseIfStopped(task, settings);

  const output = keepStart();
  const relay = (name: 'stdout' | 'stderr') =>
    relayTo(process[name], (chunk) => {
      log.record(name, chunk);
      output.watch(chunk);
    });
  // acq exec -- agor-executor --stdin. In a spare that runs already, and waits for the payload.
  const executor = await sandbox.exec({ ...job, stdout: relay('stdout'), stderr: relay('stderr') });
  stop.onSignal(executor.stop);
  const end = await executor.ended;
  await Promise.all([prompts?.end(), stop.unlessStopping(), flushOutput()]);

  if (!end.failure) await sandbox.settle(end, (message) => notices.addOfGit(message)); // the last pass, and the guard
  if (!end.failure) await sandbox.endTurn((message) => notices.add(message)); // the last checkpoint
  const advice = adviceOnLostConversation(task.prompt, output.text);
  if (advice) notices.add(advice);
  await notices.send();
  if (end.failure) throw end.failure;
  await prewarm(turn, agent, sandbox, job, userName.text).catch(() =>
    say('no sandbox could be prewarmed for the next prompt.'),
  );
  sandbox.close(); // acq rm. After a failure or a signal the exit hook does it, once Agor has been told.
  return end.code;
}
