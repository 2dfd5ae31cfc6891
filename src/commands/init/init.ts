import { stringify } from 'yaml';
import { readAgorConfig, readTemplate, settingsOfLaunches } from '../../agor/config.ts';
import { templateCosts, traitsOf, upgradedAgor } from '../../agor/installation.ts';
import { findExecutor } from '../../agor/programs.ts';
import { BUILT_IN_BACKEND, CHOSE_BUILT_IN, driverOf, needsBuiltIn } from '../../backends/backends.ts';
import { Failure } from '../../base/failure.ts';
import { print, printJson, warn } from '../../base/output.ts';
import { readEnvironment } from '../../environment/environment.ts';
import { variablesOf } from '../../environment/variables.ts';
import type { Invocation, Settings } from '../../settings/settings.ts';
import { sayCostOfSpares, suggestToolchains, warnOfDropped } from './advice.ts';
import { applySettings } from './apply.ts';
import { findConversations, hasOpenCodeHistory, importConversations } from './conversations.ts';
import { defaultFlags, executionSettings } from './lines.ts';
import { undo } from './undo.ts';

/** Returns how many files were copied. */
function offerImport(settings: Settings, isWanted: boolean): number {
  const files = findConversations(settings);
  const tools = [...new Set(files.map(({ tool }) => tool))].join(', ');
  const found = `${files.length} conversation files (${tools}) of ${new Set(files.map(({ worktree }) => worktree)).size} branches`;
  if (isWanted) importConversations(settings.stateDir, files);
  if (files.length > 0 && isWanted) warn(`imported ${found}. Each user's next prompt in a branch takes a copy.`);
  else if (files.length > 0) warn(`found ${found}. To resume them in sandboxes, run "agor-sandbox init --import".`);
  else if (isWanted) warn('found no conversations of Claude Code, Codex or Gemini to import.');
  if (hasOpenCodeHistory(settings)) {
    warn(
      "warning: OpenCode's conversations share one database with its logins, and cannot be imported. Start new sessions for it.",
    );
  }
  return isWanted ? files.length : 0;
}

async function withBuiltInBackend(invocation: Invocation): Promise<Invocation> {
  warn(CHOSE_BUILT_IN);
  const settingsArgv = [...invocation.settingsArgv, '--backend', BUILT_IN_BACKEND];
  return { ...invocation, settingsArgv, settings: await invocation.settingsFor(settingsArgv, process.env) };
}

export async function run(call: Invocation): Promise<number> {
  const { flags } = call;
  const { json, dryRun } = call.settings;
  const config = readAgorConfig(call.settings);
  const template = readTemplate(config);
  // A template that is there may have the daemon find an acq that this shell does not.
  const invocation = !template && !flags.undo && needsBuiltIn(call.settings) ? await withBuiltInBackend(call) : call;
  const settings = await settingsOfLaunches(invocation, template);
  if (flags.undo) {
    const undone = undo(config, settings, dryRun);
    if (json) printJson({ file: config.file, ...undone });
    return 0;
  }
  const named = findExecutor(settings);
  // Only the template's own --executor follows an upgrade. One given now, or in the settings file, is meant.
  const upgraded = invocation.settings.executor === undefined ? upgradedAgor(named, settings) : undefined;
  if (upgraded) warn(`Agor ${upgraded.version} is now at ${upgraded.root}, so the template follows it.`);
  const given = [...invocation.settingsArgv, ...(upgraded?.root ? ['--executor', upgraded.root] : [])];
  const found = upgraded ?? named;
  variablesOf(settings, warn);
  await readEnvironment(settings, undefined, undefined, warn);
  const executor = found instanceof Failure ? undefined : found;
  const writes = flags.write === true && !dryRun;
  if (found instanceof Failure) {
    // A template without an executor would fail every command in Agor.
    if (writes) throw found;
    warn(`warning: ${found.message}`);
  }

  const traits = traitsOf(executor, config);
  const cloneBranches = flags['clone-branches'] === true;
  const driver = await driverOf(settings.backend);
  const execution = executionSettings({ settings, driver, given, config, template, executor, traits, cloneBranches });
  const retired = traits.environmentRole ? [] : ['managed_envs_minimum_role'];
  const applied = writes ? applySettings(config, execution, retired) : undefined;
  if (!json) print(stringify({ execution }, { lineWidth: 0 }).trimEnd());
  if (!writes) warn(`put these lines in ${config.file}, or add --write, and then restart the daemon.`);
  else if (!applied) warn(`${config.file} already has these lines.`);
  else
    warn(
      `wrote ${config.file}${applied.backup ? `; the old one is ${applied.backup}` : ''}. Restart the daemon, then run "agor-sandbox doctor".`,
    );
  if (traits.isNew) warn('this Agor refuses OpenCode under any template. Use Claude Code, Codex or Gemini.');
  const costs = templateCosts(config, traits);
  if (costs) warn(`${costs.what} ${costs.fix}`);
  await settingsOfLaunches({ ...invocation, settingsArgv: [] }, template).then(
    (before) => warnOfDropped(before, settings),
    () => {},
  );
  if (settings.prewarm > 0 || defaultFlags(settings).length > 0) sayCostOfSpares();
  suggestToolchains(settings);
  const imported = offerImport(settings, flags.import === true && !dryRun);
  if (json)
    printJson({
      file: config.file,
      execution,
      written: applied !== undefined,
      backup: applied?.backup ?? null,
      imported,
    });
  return 0;
}
