import type { Task } from '../../agor/task.ts';
import { sandboxName } from '../../sandbox/layout.ts';
import { prepareSandbox } from '../../sandbox/open.ts';
import type { SandboxPlan } from '../../sandbox/plan.ts';
import { claimSpare, fingerprint, orderSpare } from '../../sandbox/prewarm.ts';
import { type HostFindings, taskSpec } from './plan.ts';

export async function claimPrewarmed(task: Task, facts: HostFindings, plan: SandboxPlan, logFile: string | undefined) {
  return claimSpare(facts.settings.stateDir, fingerprint(plan, facts.backend.key), {
    taskId: task.id,
    logFile,
    stateFolder: facts.state,
  });
}

/** Has a fresh sandbox made for this user's next prompt in this branch. That prompt will not name the same uploads. */
export async function prewarmNext(task: Task, facts: HostFindings): Promise<void> {
  const { settings } = facts;
  if (facts.state === undefined) return;
  const spec = taskSpec(task, { ...facts, uploads: [] });
  const { plan: sandbox, port } = await prepareSandbox(spec, sandboxName(settings.prefix, undefined));
  port?.close();
  const { key } = facts.backend;
  await orderSpare({
    stateDir: settings.stateDir,
    plan: sandbox,
    key,
    worktree: facts.workspace?.worktree,
    slot: facts.state,
    fingerprint: fingerprint(sandbox, key),
    lifeMs: settings.prewarm,
  });
}
