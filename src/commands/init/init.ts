import { isatty } from 'node:tty';
import { stringify } from 'yaml';
import {
  loadLaunches,
  overlayArgs,
  readAgorConfig,
  readTemplate,
  settingsOfLaunches,
  type Template,
} from '../../agor/config.ts';
import { startedDaemon, templateCosts, traitsOf, upgradedAgor } from '../../agor/installation.ts';
import { findExecutor } from '../../agor/programs.ts';
import { BUILT_IN_BACKEND, CHOSE_BUILT_IN, driverOf, needsBuiltIn } from '../../backends/backends.ts';
import { Failure } from '../../base/failure.ts';
import { print, printJson, warn } from '../../base/output.ts';
import { which } from '../../base/paths.ts';
import { lastWords, run as runProgram } from '../../base/spawn.ts';
import { readEnvironment } from '../../environment/environment.ts';
import { variablesOf } from '../../environment/variables.ts';
import type { Invocation, Settings } from '../../settings/settings.ts';
import { canAsk, confirm } from '../question.ts';
import { sayCostOfSpares, sayHowAppsStart, sayWhoNeedsKeys, warnOfDropped } from './advice.ts';
import { applySettings } from './apply.ts';
import { findConversations, hasOpenCodeHistory, importConversations } from './conversations.ts';
import { defaultFlags, droppedKeys, executionSettings, foundOnPath, type Setup } from './lines.ts';
import { askAbout, findProposals, flagsFor, suggest } from './proposals.ts';
import { type Move, planMove, saveSettings } from './settings-file.ts';
import { undo } from './undo.ts';

const RESTART_MS = 120_000;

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

/** The same call, as if these flags had been typed too. */
async function withFlags(call: Invocation, flags: string[]): Promise<Invocation> {
  const settingsArgv = overlayArgs({ args: call.settingsArgv }, flags);
  const { json, dryRun } = call.settings;
  return {
    ...call,
    settingsArgv,
    settings: { ...(await call.loadWith(settingsArgv, process.env)).settings, json, dryRun },
  };
}

/** What `init` adds by itself: a backend where there is no acq, the programs that it found, and spares. */
async function withDefaults(call: Invocation, template: Template | undefined): Promise<Invocation> {
  // A template that is there may have the daemon find an acq that this shell does not.
  const choosesBackend = !template && needsBuiltIn(call.settings);
  if (choosesBackend) warn(CHOSE_BUILT_IN);
  const chosen = await withFlags(call, choosesBackend ? ['--backend', BUILT_IN_BACKEND] : []);
  const settings = await settingsOfLaunches(chosen, template);
  const named = findExecutor(settings);
  const upgraded = call.settingsArgv.includes('--executor') ? undefined : upgradedAgor(named, settings);
  if (upgraded) warn(`Agor ${upgraded.version} is now at ${upgraded.root}, so the settings follow it.`);
  return withFlags(chosen, [
    ...(upgraded?.root ? ['--executor', upgraded.root] : []),
    ...foundOnPath(settings, named instanceof Failure ? undefined : named, await driverOf(settings.backend)),
    ...defaultFlags(settings),
  ]);
}

/** Agor reads its template only when it starts. */
async function offerRestart({ agorHome }: Settings, asks: boolean): Promise<void> {
  const agor = asks && startedDaemon(agorHome) && which('agor');
  if (agor && (await confirm("restart Agor's daemon now? That ends the prompts that are running."))) {
    const result = await runProgram([agor, 'daemon', 'restart'], { env: process.env, timeoutMs: RESTART_MS });
    if (result.code === 0) return warn('restarted the daemon. The next prompt runs in a sandbox.');
    warn(`warning: "agor daemon restart" failed: ${lastWords(result)}.`);
  }
  warn('Restart the daemon, then run "agor-sandbox doctor".');
}

/** Writes the settings file first, so that the template never runs without it. */
function write(setup: Setup, move: Move, execution: object): { backup?: string } | undefined {
  const { settings, config } = setup;
  if (move.text !== undefined) {
    saveSettings(settings, move.text);
    warn(`wrote ${settings.config}, which every command reads.`);
  }
  const applied = applySettings(config, execution, droppedKeys(setup));
  if (applied) warn(`wrote ${config.file}${applied.backup ? `; the old one is ${applied.backup}` : ''}.`);
  else warn(`${config.file} already has these lines.`);
  return applied;
}

function sayWhatChanges({ settings, config, traits }: Setup, before: Settings | undefined): void {
  if (traits.isNew) warn('this Agor refuses OpenCode under any template. Use Claude Code, Codex or Gemini.');
  else sayHowAppsStart(settings);
  const costs = templateCosts(config, traits);
  if (costs) warn(`${costs.what} ${costs.fix}`);
  if (before) warnOfDropped(before, settings);
  if (settings.prewarm > 0) sayCostOfSpares();
}

export async function run(call: Invocation): Promise<number> {
  const { flags } = call;
  const { json, dryRun } = call.settings;
  const config = readAgorConfig(call.settings);
  const template = readTemplate(config);
  if (flags.undo) {
    const undone = undo(config, await settingsOfLaunches(call, template), dryRun);
    if (json) printJson({ file: config.file, ...undone });
    return 0;
  }
  const asks = !json && !dryRun && isatty(0) && isatty(1) && canAsk();
  const before = await settingsOfLaunches({ ...call, settingsArgv: [] }, template).catch(() => undefined);
  const completed = await withDefaults(call, template);
  const draft = await settingsOfLaunches(completed, template);
  variablesOf(draft, warn);
  await readEnvironment(draft, undefined, undefined, warn);
  const found = findExecutor(draft);
  if (found instanceof Failure) {
    // A template without an executor would fail every command in Agor.
    if (asks || (flags.write && !dryRun)) throw found;
    warn(`warning: ${found.message}`);
  }

  const proposals = await findProposals(draft);
  const invocation = await withFlags(completed, asks ? flagsFor(await askAbout(proposals), draft) : []);
  const { settings, settingsArgv } = await loadLaunches(invocation, template);
  const question = `write ${settings.config}, and have ${config.file} run each task in a sandbox?`;
  const writes = !dryRun && (flags.write === true || (asks && (await confirm(question))));
  const move = planMove(settings, settingsArgv, template, invocation.settingsArgv);
  // Lines that are only printed must work without the file.
  const carried = writes
    ? move.template
    : { args: overlayArgs(template, invocation.settingsArgv), env: template?.env ?? {} };
  const traits = traitsOf(found instanceof Failure ? undefined : found, config);
  const setup = { settings, carried, config, template, traits, cloneBranches: flags['clone-branches'] === true };
  const execution = executionSettings(setup);
  if (!json && !(asks && writes)) print(stringify({ execution }, { lineWidth: 0 }).trimEnd());
  const applied = writes ? write(setup, move, execution) : undefined;
  if (!writes) warn(`put these lines in ${config.file}, or add --write, and then restart the daemon.`);
  sayWhatChanges(setup, before);
  if (!asks) suggest(proposals, settings);
  const imported = offerImport(settings, flags.import === true && !dryRun);
  if (applied) await offerRestart(settings, asks);
  sayWhoNeedsKeys(settings);
  const written = { written: applied !== undefined, backup: applied?.backup ?? null };
  if (json)
    printJson({ file: config.file, settings_file: settings.config, execution, ...written, imported, proposals });
  return 0;
}
