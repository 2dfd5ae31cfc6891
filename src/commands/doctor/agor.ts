import { type AgorConfig, configuredDaemonUrl, readTemplate, type Template } from '../../agor/config.ts';
import { type AgorTraits, daemonStart, upgradedAgor } from '../../agor/installation.ts';
import type { Executor } from '../../agor/programs.ts';
import { sharedKeys } from '../../agor/shared-keys.ts';
import { type Check, caution, failed, fault, ok } from '../../base/check.ts';
import { errorText, Failure } from '../../base/failure.ts';
import { packageFile } from '../../base/package.ts';
import { realPath, tryLstat, which } from '../../base/paths.ts';
import { KEY_WORD } from '../../base/redact.ts';
import { request } from '../../net/request.ts';
import type { Settings } from '../../settings/settings.ts';

export const INIT = 'Run "agor-sandbox init --write", and restart the daemon.';

export function checkExecutor(executor: Executor | Failure): Check {
  if (executor instanceof Failure) return failed('executor', executor);
  return ok('executor', `${executor.file}${executor.version ? `, of Agor ${executor.version}` : ''}.`);
}

function isGone(word: string): boolean {
  return word.startsWith('/') ? !tryLstat(realPath(word)) : word === 'agor-sandbox' && !which(word);
}

export function checkTemplate(
  config: AgorConfig,
  template: Template | undefined,
  traits: AgorTraits,
  settings: Settings,
): Check {
  const name = 'template';
  const { file, document } = config;
  const execution = (...path: string[]) => document.getIn(['execution', ...path]);
  if (!template) return fault(name, `${file} sets no executor_command_template, so agents run on the host.`, INIT);
  if (template.launcher.length === 0) return fault(name, `the template in ${file} does not run agor-sandbox.`, INIT);
  if (!template.usesExec)
    return fault(name, 'the template does not start with "exec", so Stop would not reach the launcher.', INIT);
  const cleanup = readTemplate(config, 'executor_cleanup_command_template');
  const missing = [...template.launcher, ...(cleanup?.launcher ?? [])].find(isGone);
  if (missing) return fault(name, `the template names ${missing}, which does not exist.`, INIT);
  if (settings.dryRun)
    return fault(
      name,
      'launches are dry runs, so no task runs.',
      'Remove dry-run from the template, the settings file and the environment.',
    );
  if (
    traits.isNew &&
    !(execution('executor_response', 'external_protocol') && execution('executor_response', 'origin_url'))
  ) {
    return fault(name, 'this Agor does not start with a template but no execution.executor_response.', INIT);
  }
  if (execution('sandbox', 'enabled') === true || execution('unix_user_mode') === 'sandbox') {
    return fault(name, "Agor's own sandbox mode conflicts with a template.", `Turn it off in ${file}.`);
  }
  if (!traits.environmentRole && execution('managed_envs_minimum_role') !== undefined) {
    return caution(name, 'execution.managed_envs_minimum_role is retired in this Agor.', INIT);
  }
  if (!template.launcher[0]?.startsWith('/')) return caution(name, "the template relies on the daemon's PATH.", INIT);
  const [program = '', own] = [template.launcher.at(-1), packageFile('bin', 'agor-sandbox.cjs')];
  if (realPath(program) !== realPath(own))
    return caution(name, `the template runs ${program}, which is another copy than this one, ${own}.`, INIT);
  if (traits.cleanupTemplate && !execution('executor_cleanup_command_template')) {
    return caution(name, 'no cleanup template is set, so a task that ignores Stop keeps its sandbox.', INIT);
  }
  return ok(name, `it runs ${program}.`);
}

export function checkUpgrade(executor: Executor | Failure, settings: Settings): Check[] {
  const newer = upgradedAgor(executor, settings);
  if (!newer || executor instanceof Failure) return [];
  return [
    fault(
      'upgrade',
      `Agor ${newer.version} is at ${newer.root}, but the template runs the executor of ${executor.version}.`,
      INIT,
    ),
  ];
}

/** Why a daemon that runs does not yet have what is on disk. */
function whyStale(
  health: unknown,
  { file }: AgorConfig,
  executor: Executor | Failure,
  { agorHome }: Settings,
): string | undefined {
  const { version, startedAt } = daemonStart(health, agorHome);
  // A checkout's daemon reports the version of another package.
  const installed =
    executor instanceof Failure || executor.file.includes('/packages/executor/') ? undefined : executor.version;
  if (version && installed && version !== installed) return `it is Agor ${version}, and ${installed} is installed`;
  return (tryLstat(realPath(file))?.mtimeMs ?? 0) > (startedAt ?? Date.now())
    ? `${file} has changed since it started`
    : undefined;
}

export async function checkDaemon(
  config: AgorConfig,
  executor: Executor | Failure,
  settings: Settings,
): Promise<Check> {
  const url = configuredDaemonUrl(config);
  const fix = `Run "agor daemon start", or correct daemon.port or daemon.public_url in ${config.file}.`;
  try {
    const { status, body } = await request(`${url}/health`);
    const stale = status === 200 && whyStale(body, config, executor, settings);
    if (stale) return caution('daemon', `it answers at ${url}, but ${stale}.`, 'Run "agor daemon restart".');
    return status === 200
      ? ok('daemon', `it answers at ${url}.`)
      : fault('daemon', `${url}/health answered ${status}.`, fix);
  } catch (error) {
    return fault('daemon', `nothing answers at ${url} (${errorText(error)}).`, fix);
  }
}

export function checkDaemonAccess({ daemonAccess, allowTool }: Settings): Check {
  const name = 'daemon access';
  if (daemonAccess === 'open') {
    const observed = "tasks reach the daemon directly, so an agent can read every user's keys and conversations.";
    return caution(name, observed, 'Use --daemon-access user, or --allow-tool, for what they need.');
  }
  const reach = daemonAccess === 'user' ? "their user's sessions and schedules" : 'their own branches';
  if (allowTool.length === 0) return ok(name, `tasks are kept to ${reach}.`);
  const observed = `tasks are kept to ${reach}, but may call ${allowTool.join(', ')} with any arguments.`;
  return caution(name, observed, 'Keep --allow-tool under "repos:", for the repositories that need it.');
}

export function checkSharedKeys(config: AgorConfig, { agorHome, daemonAccess }: Settings): Check[] {
  const keys = daemonAccess === 'open' ? sharedKeys(config, agorHome) : [];
  if (keys.length === 0) return [];
  const found = keys.map(({ name, place }) => `${name} from ${place}`).join(', and ');
  const flags = keys.map(({ flag }) => flag).join(' ');
  const fix = `Put the word ${KEY_WORD} in each one's place, restart the daemon, and give the real one with ${flags}.`;
  return [caution('shared keys', `an agent can read ${found}, because Agor hands that to an executor that asks.`, fix)];
}
