import { loadLaunches, readAgorConfig, readTemplate } from '../../agor/config.ts';
import type { Invocation } from '../../settings/settings.ts';
import { runSubcommand, type Subcommand } from '../subcommands.ts';
import { runEnvironment } from './environment.ts';
import { logs, status, stop } from './live.ts';
import { start } from './start.ts';

/** An app has the rules and the state directory of Agor's tasks, also where a template names them. */
async function asLaunches(call: Invocation): Promise<Invocation> {
  const template = readTemplate(readAgorConfig(call.settings));
  if (!template) return call;
  Object.assign(process.env, template.env);
  const { json, dryRun } = call.settings;
  const { settings, settingsArgv } = await loadLaunches(call, template);
  return { ...call, settingsArgv, settings: { ...settings, json, dryRun } };
}

export async function runApp(subcommand: Subcommand | undefined, call: Invocation): Promise<number> {
  if (!subcommand && call.words[0] === '_environment' && !call.settings.dryRun) return runEnvironment(call);
  const group = { name: 'app', actions: { start, stop, logs, status }, withoutDryRun: ['stop'] };
  return runSubcommand(group, subcommand, await asLaunches(call));
}
