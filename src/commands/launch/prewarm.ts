import type { Task } from '../../agor/task.ts';
import { sandboxName } from '../../model/layout.ts';
import type { SandboxPlan } from '../../model/plan.ts';
import { prepareSandbox } from '../../sandbox/open.ts';
import { claimSpare, fingerprint, orderSpare } from '../../sandbox/spares.ts';
import { type HostFindings, taskSpec } from './plan.ts';

export async function claimPrewarmed(
  task: Task,
  findings: HostFindings,
  plan: SandboxPlan,
  logFile: string | undefined,
) {
  return claimSpare(findings.settings.stateDir, fingerprint(plan, findings.backend.key), {
    taskId: task.id,
    logFile,
    stateFolder: findings.state,
  });
}

/** Has a fresh sandbox made for this user's next prompt in this branch. That prompt will not name the same uploads. */
export async function prewarmNext(task: Task, findings: HostFindings): Promise<void> {
  const { settings } = findings;
  if (findings.state === undefined) return;
  const spec = taskSpec(task, { ...findings, uploads: [] });
  const { plan: sandbox, port } = await prepareSandbox(spec, sandboxName(settings.prefix, undefined));
  port?.close();
  const { key } = findings.backend;
  await orderSpare({
    stateDir: settings.stateDir,
    plan: sandbox,
    key,
    worktree: findings.workspace?.worktree,
    slot: findings.state,
    fingerprint: fingerprint(sandbox, key),
    lifeMs: settings.prewarm,
  });
}
