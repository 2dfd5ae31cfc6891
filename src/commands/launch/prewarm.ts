import type { Payload } from '../../agor/payload.ts';
import type { LeaseHandle } from '../../lease/handle.ts';
import { sandboxName } from '../../sandbox/layout.ts';
import { previewSandbox } from '../../sandbox/open.ts';
import type { SandboxPlan } from '../../sandbox/plan.ts';
import { claimSpare, fingerprint, orderSpare } from '../../sandbox/prewarm.ts';
import type { Settings } from '../../settings/settings.ts';
import { type HostFindings, taskSpec } from './plan.ts';

/** Only a prompt has a next turn, and only acq has a create step. With services, each run's rules name a new port. */
function wantsSpares(payload: Payload, settings: Settings, { services }: HostFindings, sandbox: SandboxPlan): boolean {
  return settings.prewarm > 0 && !services && payload.command === 'prompt' && sandbox.create.length > 0;
}

export async function claimPrewarmed(
  payload: Payload,
  settings: Settings,
  facts: HostFindings,
  plan: SandboxPlan,
  logFile: string | undefined,
): Promise<LeaseHandle | undefined> {
  if (!wantsSpares(payload, settings, facts, plan)) return undefined;
  return claimSpare(settings.stateDir, fingerprint(plan, facts.backend.key), {
    taskId: payload.params.taskId,
    logFile,
    stateFolder: facts.state,
  });
}

/** Has a fresh sandbox made for this user's next prompt in this branch. That prompt will not name the same uploads. */
export async function prewarmNext(
  payload: Payload,
  settings: Settings,
  facts: HostFindings,
  plan: SandboxPlan,
): Promise<void> {
  if (!wantsSpares(payload, settings, facts, plan) || facts.state === undefined) return;
  const spec = taskSpec(payload, settings, { ...facts, uploads: [] });
  const sandbox = previewSandbox(spec, sandboxName(settings.prefix, undefined));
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
