import type { Backend } from '../backends/driver.ts';
import type { Log } from '../base/log.ts';
import type { LeaseHandle } from '../lease/handle.ts';
import type { Settings } from '../settings/settings.ts';
import type { Attachment, AttachmentRequest, HostServices } from './attachment.ts';
import { type Needs, planSandbox } from './compose.ts';
import { createSandbox } from './create.ts';
import { runDirOf } from './layout.ts';
import type { SandboxPlan } from './plan.ts';

/* The one way up, for tasks, boxes and `doctor`: preview, take a lease, open. */

export interface SandboxSpec extends Omit<Needs, 'name' | 'attachment'> {
  settings: Settings;
  backend: Backend;
  services?: HostServices;
}

function requestFor({ settings, workspace }: SandboxSpec, name: string): AttachmentRequest {
  return { name, runDir: runDirOf(settings.stateDir, name), worktree: workspace?.worktree };
}

function planWith(spec: SandboxSpec, name: string, attachment: Attachment | undefined): SandboxPlan {
  const { settings, backend, services, ...needs } = spec;
  const trusted = [...(needs.trusted ?? []), ...(services?.sensitive.trusted ?? [])];
  return planSandbox(settings, backend, { ...needs, name, attachment, trusted, secret: services?.sensitive.secret });
}

/** The plan, with made-up ports for the services. It refuses what is unsafe before anything exists. */
export function previewSandbox(spec: SandboxSpec, name: string): SandboxPlan {
  return planWith(spec, name, spec.services?.preview(requestFor(spec, name)));
}

/** Starts the services and creates the sandbox. `secrets` are the services' tokens. */
export async function openSandbox(
  spec: SandboxSpec,
  preview: SandboxPlan,
  lease: LeaseHandle,
  log: Log,
): Promise<{ plan: SandboxPlan; secrets: Record<string, string> }> {
  const attachment = await spec.services?.start(lease, requestFor(spec, lease.name), log);
  const plan = attachment ? planWith(spec, lease.name, attachment) : preview;
  await createSandbox(lease, plan, spec.backend.key, log);
  return { plan, secrets: attachment?.secrets ?? {} };
}
