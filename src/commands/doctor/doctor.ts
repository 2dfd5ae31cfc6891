import { readAgorConfig, readTemplate, settingsOfLaunches } from '../../agor/config.ts';
import { traitsOf } from '../../agor/installation.ts';
import { findExecutor } from '../../agor/programs.ts';
import { openBackend } from '../../backends/backends.ts';
import { type Check, guarded } from '../../base/check.ts';
import { Exit, Failure } from '../../base/failure.ts';
import { print, printJson } from '../../base/output.ts';
import { readKeyFile } from '../../model/key-file.ts';
import { forUser, usersWithKeys } from '../../settings/for-user.ts';
import type { Invocation, Settings } from '../../settings/settings.ts';
import { checkAgentSettings, checkClaudeServers } from './agent-settings.ts';
import { checkDaemon, checkDaemonAccess, checkExecutor, checkSharedKeys, checkTemplate, checkUpgrade } from './agor.ts';
import { checkFeatures } from './features.ts';
import { checkEnvironment, checkGitHooks, checkNode, checkReady, checkRules, checkStateFolder } from './host.ts';
import { checkImage } from './image.ts';
import { checkKeyWorks, checkSecrets } from './key.ts';

async function backendChecks(settings: Settings): Promise<Check[]> {
  const backend = await openBackend(settings);
  const ready = checkReady(backend, settings);
  const own = (await backend.checkHost()).filter(({ name }) => !ready.some((check) => check.name === name));
  const key =
    backend.key ??
    (settings.usaiFor.length > 0 && settings.usaiKeyFile ? readKeyFile(settings.usaiKeyFile) : undefined);
  const asked = typeof key !== 'string' || settings.dryRun ? [] : [await checkKeyWorks(key, settings)];
  const checks = [...ready, ...asked, ...own];
  const stopsCreate = ({ name, status }: Check) =>
    status === 'fail' && !['virtualisation', 'awk', 'key accepted'].includes(name);
  if (settings.dryRun || checks.some(stopsCreate)) return checks;
  return [...checks, ...(await guarded('image', () => checkImage(settings)))];
}

/** Everything is checked under the template's settings, since those are the ones that Agor's launches get. */
async function allChecks(invocation: Invocation): Promise<Check[]> {
  let { settings } = invocation;
  const agor = await guarded('template', async () => {
    const config = readAgorConfig(settings);
    const template = readTemplate(config);
    settings = await settingsOfLaunches(invocation, template);
    const executor = findExecutor(settings);
    const traits = traitsOf(executor instanceof Failure ? undefined : executor, config);
    return [
      checkExecutor(executor),
      checkTemplate(config, template, traits, settings),
      ...checkUpgrade(executor, settings),
      await checkDaemon(config, executor, settings),
      checkDaemonAccess(settings),
      ...checkSharedKeys(config, settings),
      ...checkFeatures(config, traits, settings),
    ];
  });
  const users = usersWithKeys(settings);
  const secrets = await guarded('secrets', () => checkSecrets(settings, users));
  settings = forUser(settings, users[0] ?? 'USER');
  const backend = await guarded('backend', () => backendChecks(settings));
  return [
    checkNode(),
    ...backend,
    ...secrets,
    ...(await guarded('environment', () => checkEnvironment(settings))),
    ...(await guarded('rules', () => checkRules(settings))),
    ...(await guarded('git hooks', () => checkGitHooks(settings))),
    ...(await guarded('agent settings', () => checkAgentSettings(settings))),
    ...(await guarded('mcp servers', () => checkClaudeServers(settings))),
    ...(await guarded('state folder', () => [checkStateFolder(settings)])),
    ...agor,
  ];
}

export async function run(invocation: Invocation): Promise<number> {
  const checks = await allChecks(invocation);
  const faults = checks.filter(({ status }) => status === 'fail').length;
  const warned = checks.filter(({ status }) => status === 'warn').length;
  const line = ({ name, status, observed, fix }: Check) =>
    `${status.toUpperCase().padEnd(5)}${name.padEnd(16)}${observed}${fix ? `\n${' '.repeat(21)}Fix: ${fix}` : ''}`;
  const summary =
    faults === 0
      ? `Nothing failed${warned > 0 ? `, and ${warned} warnings say what is at risk or lost` : ''}. "agor-sandbox verify" tries a launch.`
      : `${faults} of ${checks.length} checks failed.`;
  if (invocation.settings.json) printJson({ ok: faults === 0, checks });
  else print(`${checks.map(line).join('\n')}\n\n${summary}`);
  return faults === 0 ? 0 : Exit.setup;
}
