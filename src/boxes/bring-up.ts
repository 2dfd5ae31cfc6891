import { Exit, Failure } from '../base/failure.ts';
import type { Log } from '../base/log.ts';
import { type PublishedPort, publishPorts } from '../gate/publish.ts';
import { takeLease } from '../lease/owner.ts';
import { openSandbox, prepareSandbox } from '../sandbox/open.ts';
import type { LoadServices } from '../sandbox/services.ts';
import { keepSummary, placeOfWork } from '../sandbox/summary.ts';
import type { Settings } from '../settings/settings.ts';
import { type Entrance, runCommand } from './command.ts';
import { keepResident } from './resident.ts';
import { boxSpec, examineHost, setUp } from './site.ts';
import { type Box, readBox } from './store/boxes.ts';

/** Makes this process the owner of the box's lease, and creates the sandbox. */
export async function bringUp(
  general: Settings,
  box: Box,
  log: Log,
  services: LoadServices,
  variables: Record<string, string>,
): Promise<{ entrance: Entrance; ports: PublishedPort[] }> {
  const name = box.sandbox;
  const findings = await examineHost(general, box.directory, (message) => log.note(message), services);
  const { settings } = findings;
  const { stateDir } = settings;
  for (const warning of findings.warnings) log.note(warning);
  log.secrets.hide(findings.backend.key);
  const spec = boxSpec(findings);
  const prepared = await prepareSandbox(spec, name);
  const handle = await takeLease(stateDir, {
    name,
    kind: 'box',
    worktree: findings.workspace.worktree,
    logFile: log.file,
  });
  // `stop` marks the box and then looks for the lease, so whichever of us comes second sees the other.
  if (readBox(stateDir, box.id)?.ending) throw handle.removed();
  log.note(`${box.id} runs in sandbox ${name} on ${box.backend}.`);
  const addToSummary = keepSummary(log.file, {
    name,
    kind: 'box',
    task: box.id,
    label: box.label,
    backend: box.backend,
    ...placeOfWork(findings.workspace, settings),
  });

  const { plan, secrets } = await openSandbox(spec, prepared, handle, log);
  const env = { AGOR_SANDBOX_INDEX: String(box.index ?? 0), AGOR_SANDBOX_LABEL: box.label };
  const entrance = await setUp(findings, handle, plan, { env, secrets: { ...variables, ...secrets } });
  const needsResident =
    findings.backend.driver.isOnePerJob || settings.publish.length > 0 || plan.guest.forwards.length > 0;
  const resident = needsResident ? await keepResident(entrance, findings.backend.key, log) : () => undefined;
  const ports = await publishPorts(settings.publish, resident);
  addToSummary({ ports });
  return { entrance, ports };
}

/** "acq create" exits 0 for a guest that cannot run anything, and the local backend has not tried a jail yet. */
export async function proveUsable(settings: Settings, entrance: Entrance, key: string | undefined): Promise<void> {
  const { end, code, failure } = await runCommand(entrance, {
    command: ['true'],
    key,
    timeoutMs: settings.createTimeout,
    interrupted: new Promise(() => {}),
    stdout: (stream) => stream.resume(),
    stderr: (stream) => stream.resume(),
    say: () => {},
  });
  if (end === 'exited' && code === 0) return;
  const what = `the first command in the sandbox ${end === 'exited' ? `exited with code ${code}` : 'timed out'}.`;
  throw (end === 'exited' && failure) || new Failure(Exit.sandbox, what, 'Run "agor-sandbox doctor".');
}
