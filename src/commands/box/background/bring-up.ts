import { Exit, Failure } from '../../../base/failure.ts';
import type { Log } from '../../../base/log.ts';
import { takeLease } from '../../../lease/owner.ts';
import type { LoadServices } from '../../../sandbox/attachment.ts';
import { guestGit } from '../../../sandbox/guest-git.ts';
import { openSandbox, prepareSandbox } from '../../../sandbox/open.ts';
import { keepSummary, placeOfWork } from '../../../sandbox/summary.ts';
import type { Settings } from '../../../settings/settings.ts';
import { type Entrance, enter, runCommand, writeJobSetup } from '../job.ts';
import { boxSpec, survey } from '../prepare.ts';
import { type Box, readBox } from '../store/boxes.ts';

/** Makes this process the owner of the box's lease, and creates the sandbox. */
export async function bringUp(
  general: Settings,
  box: Box,
  log: Log,
  services: LoadServices,
  variables: Record<string, string>,
): Promise<Entrance> {
  const name = box.sandbox;
  const site = await survey(general, box.directory, (message) => log.note(message), services);
  const { settings } = site;
  const { stateDir, usaiKeyFile } = settings;
  log.secrets.hide(site.backend.key);
  const spec = boxSpec(site);
  const prepared = await prepareSandbox(spec, name);
  const handle = await takeLease(stateDir, { name, kind: 'box', worktree: site.workspace.worktree, logFile: log.file });
  // `stop` marks the box and then looks for the lease, so whichever of us comes second sees the other.
  if (readBox(stateDir, box.id)?.ending) throw handle.removed();
  log.note(`${box.id} runs in sandbox ${name} on ${box.backend}.`);
  keepSummary(log.file, {
    name,
    kind: 'box',
    task: box.id,
    label: box.label,
    backend: box.backend,
    ...placeOfWork(site.workspace, settings),
  });

  const { plan, secrets } = await openSandbox(spec, prepared, handle, log);
  const git = guestGit(site.git, site.workspace, settings);
  await handle.whileOpen(() =>
    writeJobSetup(plan, { version: 1, ...git, secrets: { ...variables, ...secrets }, keyFile: usaiKeyFile }),
  );
  return enter(stateDir, name);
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
