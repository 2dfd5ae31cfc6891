import type { Backend } from '../backends/driver.ts';
import type { Log } from '../base/log.ts';
import type { GatePort } from '../gate/port.ts';
import { openPort } from '../gate/port.ts';
import type { LeaseHandle } from '../lease/handle.ts';
import { runDirOf } from '../model/layout.ts';
import type { SandboxPlan } from '../model/plan.ts';
import type { Settings } from '../settings/settings.ts';
import { type Needs, planSandbox } from './compose.ts';
import { createSandbox } from './create.ts';
import type { Attachment, AttachmentRequest, HostServices } from './services.ts';

/* The one way up, for tasks, boxes and `doctor`: prepare, take a lease, open. */

export interface SandboxSpec extends Omit<Needs, 'name' | 'gatePort' | 'attachment'> {
  settings: Settings;
  backend: Backend;
  services?: HostServices;
}

/** A plan, and the gate's port if the plan names it. */
export interface Prepared {
  plan: SandboxPlan;
  port?: GatePort;
}

/** Stands for the gate's port where none is held, as in a dry run. */
const MADE_UP_PORT = 49152;

function requestFor({ settings, workspace }: SandboxSpec, name: string, port = MADE_UP_PORT): AttachmentRequest {
  return { name, runDir: runDirOf(settings.stateDir, name), port, worktree: workspace?.worktree };
}

function planWith(
  spec: SandboxSpec,
  { name, port }: AttachmentRequest,
  attachment: Attachment | undefined,
): SandboxPlan {
  const { settings, backend, services, ...needs } = spec;
  const trusted = [...(needs.trusted ?? []), ...(services?.sensitive.trusted ?? [])];
  const secret = [...(needs.secret ?? []), ...(services?.sensitive.secret ?? [])];
  return planSandbox(settings, backend, { ...needs, name, gatePort: port, attachment, trusted, secret });
}

/** The plan. It refuses what is unsafe before anything exists. */
export function planOf(spec: SandboxSpec, name: string, port?: number): SandboxPlan {
  const request = requestFor(spec, name, port);
  return planWith(spec, request, spec.services?.preview(request));
}

export async function prepareSandbox(spec: SandboxSpec, name: string): Promise<Prepared> {
  const needsPort = spec.backend.driver.channel === 'port' || spec.services !== undefined;
  const port = needsPort ? await openPort(runDirOf(spec.settings.stateDir, name)) : undefined;
  return { plan: planOf(spec, name, port?.number), port };
}

/** Starts the services and creates the sandbox. `secrets` are the services' tokens. */
export async function openSandbox(
  spec: SandboxSpec,
  { plan: first, port }: Prepared,
  lease: LeaseHandle,
  log: Log,
): Promise<{ plan: SandboxPlan; secrets: Record<string, string> }> {
  const request = requestFor(spec, lease.name, port?.number);
  const attachment = await spec.services?.start(lease, request, log);
  if (attachment?.gateway) port?.serve(attachment.gateway);
  // Only a service that runs can say what its routes are, and those go into the agent's instructions.
  const plan = attachment ? planWith(spec, request, attachment) : first;
  await createSandbox(lease, plan, spec.backend.key, log);
  return { plan, secrets: attachment?.secrets ?? {} };
}
