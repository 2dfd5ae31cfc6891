import { join } from 'node:path';
import { type AgorConfig, configuredDaemonUrl, type Template } from '../../agor/config.ts';
import type { AgorTraits } from '../../agor/installation.ts';
import type { Executor } from '../../agor/programs.ts';
import type { Driver } from '../../backends/driver.ts';
import { Exit, Failure } from '../../base/failure.ts';
import { findNode } from '../../base/node.ts';
import { packageFile } from '../../base/package.ts';
import { quoteWords } from '../../base/shell.ts';
import type { Settings } from '../../settings/settings.ts';
import { hasAgorsVariable } from './settings-file.ts';

export interface Setup {
  settings: Settings;
  /** What the new template holds besides the launcher. */
  carried: Pick<Template, 'args' | 'env'>;
  config: AgorConfig;
  template?: Template;
  traits: AgorTraits;
  cloneBranches: boolean;
}

/** New Agor passes a launcher almost no environment, so the variables that have no flag go into the template. */
function variables({ settings, carried }: Setup): string[] {
  const { ACQ_NETWORK_TIER, SSH_AUTH_SOCK } = process.env;
  const all = {
    ...carried.env,
    ...(settings.agorHome !== join(settings.home, '.agor') && { AGOR_HOME: settings.agorHome }),
    ...(ACQ_NETWORK_TIER && { ACQ_NETWORK_TIER }),
    ...(settings.sshAgent && SSH_AUTH_SOCK && { SSH_AUTH_SOCK }),
  };
  const assignments = Object.entries(all).map(([name, value]) => `${name}=${value}`);
  return assignments.length > 0 ? ['env', ...assignments] : [];
}

/** The daemon's PATH may not be this shell's, so what was found on it is named outright. */
export function foundOnPath(settings: Settings, executor: Executor | undefined, driver: Driver): string[] {
  return [
    ...(executor && settings.executor === undefined ? ['--executor', executor.root ?? executor.file] : []),
    ...(driver.pinnedFlags?.(settings) ?? []),
  ];
}

/** What `init` turns on, unless the operator has said how long spares wait, or that there are none. */
export function defaultFlags({ sources }: Settings): string[] {
  return sources.some(({ setting }) => setting === 'prewarm') ? [] : ['--prewarm', '10m'];
}

function wantsEnvironments({ environments, onHost }: Settings): boolean {
  return environments || onHost.includes('environments');
}

/** The keys to take out of `execution`: one that is retired, and those with which `init` turns environments off. */
export function droppedKeys({ settings, traits, config: { document } }: Setup): string[] {
  const closing = Object.entries({ managed_envs_minimum_role: 'none', managed_envs_execution_mode: 'webhook-only' });
  return [
    ...(traits.environmentRole ? [] : ['managed_envs_minimum_role']),
    ...closing.flatMap(([key, value]) =>
      wantsEnvironments(settings) && document.getIn(['execution', key]) === value ? key : [],
    ),
  ];
}

/** The keys to set under `execution` in Agor's config.yaml. */
export function executionSettings(setup: Setup): Record<string, unknown> {
  const { settings, carried, config, template, traits } = setup;
  const args = carried.args.filter((word) => word !== '{session_id}');
  // Without "--", Node takes our --env-file for its own.
  const node = [findNode().path, ...(args.some((word) => word.startsWith('--env-file')) ? ['--'] : [])];
  const launcher = ['exec', ...variables(setup), ...node, packageFile('bin', 'agor-sandbox.cjs')];
  const replaced = [...launcher, ...args].find((word) => hasAgorsVariable(word) && !template?.args.includes(word));
  if (replaced !== undefined) {
    throw new Failure(
      Exit.usage,
      `Agor would take the braces in ${replaced} for a variable.`,
      'Put that setting in the settings file.',
    );
  }
  const origin =
    config.document.getIn(['execution', 'executor_response', 'origin_url']) ??
    new URL(configuredDaemonUrl(config)).origin;
  return {
    executor_command_template: quoteWords([...launcher, ...args]),
    ...(traits.isNew && { executor_response: { external_protocol: 'executor-response-v1', origin_url: origin } }),
    ...(traits.cleanupTemplate && { executor_cleanup_command_template: quoteWords([...launcher, 'cleanup', ...args]) }),
    // Old Agor runs environment scripts in the daemon itself, where no template sees them.
    ...(traits.environmentRole && !wantsEnvironments(settings) && { managed_envs_minimum_role: 'none' }),
    ...(setup.cloneBranches && { branch_storage: { default_mode: 'clone' } }),
    ...(traits.terminalSwitch && !settings.onHost.includes('terminals') && { allow_web_terminal: false }),
  };
}
