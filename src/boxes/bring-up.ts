import { shellAgent } from '../agents/shell.ts';
import { Exit, Failure } from '../base/failure.ts';
import type { Log } from '../base/log.ts';
import { LeaseHandle } from '../lease/handle.ts';
import type { PublishedPort } from '../model/apps.ts';
import { isCreatedAhead } from '../model/plan.ts';
import { combine } from '../model/spec.ts';
import { debug } from '../protocol/debug.ts';
import { runCommand } from '../sandbox/command.ts';
import type { Opening } from '../sandbox/open.ts';
import { openSandbox } from '../sandbox/open.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Settings } from '../settings/settings.ts';
import { announcerOf } from './app.ts';
import { letOthersEnter } from './enter.ts';
import { keepResident } from './resident.ts';
import { examineFolder } from './site.ts';
import { type Box, readBox } from './store/boxes.ts';

/** Makes this process the owner of the box's lease, and creates the sandbox. */
export async function bringUp(
  general: Settings,
  box: Box,
  log: Log,
  variables: Record<string, string>,
): Promise<{ sandbox: Sandbox; ports: PublishedPort[] }> {
  const site = await examineFolder(general, box.directory, (message) => log.note(message), box.isApp);
  const { settings } = site;
  for (const warning of site.warnings) log.note(warning);
  const env = { AGOR_SANDBOX_INDEX: String(box.index ?? 0), AGOR_SANDBOX_LABEL: box.label };
  const agent = await shellAgent(site, box.agent, true);
  const opening: Opening = {
    name: box.sandbox,
    about: { kind: box.isApp ? 'app' : 'box', task: box.id, label: box.label, tool: agent.tool },
    agentFolder: agent.folder,
    onLeased() {
      agent.onLeased();
      // `stop` marks the box and then looks for the lease, so whichever of us comes second sees the other.
      if (readBox(settings.stateDir, box.id)?.ending) throw new LeaseHandle(settings.stateDir, box.sandbox).removed();
    },
  };
  const sandbox = await openSandbox(site, combine(site.spec, agent.spec, { env }), opening, log);
  Object.assign(sandbox.variables, { ...variables, ...sandbox.variables });
  sandbox.subfolder = box.subfolder;
  const { plan } = sandbox;
  const ports = await sandbox.publish(settings.publish);
  await letOthersEnter(
    sandbox,
    settings,
    box.agent ? { program: box.agent, part: await agent.job(sandbox, ports) } : undefined,
  );
  if (box.isApp) {
    const guest = { watchedPorts: ports.map(({ port }) => port), watchesAll: true };
    await keepResident(sandbox, log, { guest, onListening: announcerOf(sandbox, box, ports) });
    return { sandbox, ports: [] };
  }
  if (!isCreatedAhead(plan) || settings.publish.length + plan.guest.forwards.length > 0)
    await keepResident(sandbox, log);
  return { sandbox, ports };
}

/** "acq create" exits 0 for a guest that cannot run anything, and the local backend has not tried a jail yet. */
export async function proveUsable(settings: Settings, sandbox: Sandbox): Promise<void> {
  const { end, code, failure } = await runCommand(sandbox, {
    command: ['true'],
    role: 'command',
    timeoutMs: settings.createTimeout,
    interrupted: new Promise(() => {}),
    stdout: (stream) => stream.resume(),
    stderr: (stream) => stream.resume(),
    say: debug,
  });
  if (end === 'exited' && code === 0) return;
  const what = `the first command in the sandbox ${end === 'exited' ? `exited with code ${code}` : 'timed out'}.`;
  throw (end === 'exited' && failure) || new Failure(Exit.sandbox, what, 'Run "agor-sandbox doctor".');
}
