import { readAgorConfig, readTemplate, settingsOfLaunches } from '../../agor/config.ts';
import { traitsOf } from '../../agor/installation.ts';
import { findExecutor } from '../../agor/programs.ts';
import { openBackend } from '../../backends/backends.ts';
import { asFailure, Exit, Failure } from '../../base/failure.ts';
import { print, printJson } from '../../base/output.ts';
import type { Invocation, Settings } from '../../settings/settings.ts';
import { checkAllowedNames, checkImage, checkVersions } from './acq.ts';
import { checkCosts, checkDaemon, checkExecutor, checkTemplate, checkTools, checkWaysAround } from './agor.ts';
import { type Check, failed } from './check.ts';
import { checkAwk, checkBackend, checkKey, checkNode, checkStateFolder, checkVirtualisation } from './host.ts';

/** A check that breaks is one more finding, and does not hide the others. */
async function guarded(name: string, work: () => Check[] | Promise<Check[]>): Promise<Check[]> {
  try {
    return await work();
  } catch (error) {
    return [failed(name, asFailure(error))];
  }
}

async function backendChecks(settings: Settings): Promise<Check[]> {
  const backend = await openBackend(settings);
  const key = await guarded('key', () => checkKey(backend, settings));
  const host = [...checkBackend(backend), await checkVirtualisation(backend), ...(await checkAwk(backend)), ...key];
  const { program, name } = backend;
  if (program === undefined) return host;
  const versions = await guarded('acq', () => checkVersions(program, name, settings));
  const names = name === 'msb' ? await checkAllowedNames(settings) : [];
  const canCreate = backend.problems.length === 0 && [...key, ...versions].every(({ status }) => status !== 'fail');
  const image = canCreate && !settings.dryRun ? await guarded('image', async () => [await checkImage(settings)]) : [];
  return [...host, ...versions, ...names, ...image];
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
      await checkDaemon(config),
      ...checkWaysAround(config, traits, settings),
      ...checkCosts(config, traits),
      ...checkTools(traits, settings),
    ];
  });
  const backend = await guarded('backend', () => backendChecks(settings));
  return [checkNode(), ...backend, ...(await guarded('state folder', () => [checkStateFolder(settings)])), ...agor];
}

export async function run(invocation: Invocation): Promise<number> {
  const checks = await allChecks(invocation);
  const faults = checks.filter(({ status }) => status === 'fail').length;
  const line = ({ name, status, observed, fix }: Check) =>
    `${status.toUpperCase().padEnd(5)}${name.padEnd(16)}${observed}${fix ? `\n${' '.repeat(21)}Fix: ${fix}` : ''}`;
  const summary =
    faults === 0
      ? 'Nothing is wrong. "agor-sandbox verify" tries a launch.'
      : `${faults} of ${checks.length} checks failed.`;
  if (invocation.settings.json) printJson({ ok: faults === 0, checks });
  else print(`${checks.map(line).join('\n')}\n\n${summary}`);
  return faults === 0 ? 0 : Exit.setup;
}
