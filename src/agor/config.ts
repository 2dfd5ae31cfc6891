import type { Document } from 'yaml';
import { Exit, errorText, Failure } from '../base/failure.ts';
import { readOperatorFile } from '../base/files.ts';
import { splitWords } from '../base/shell.ts';
import { parseYaml } from '../base/yaml.ts';
import { agorConfigFile } from '../settings/agor-config.ts';
import type { Invocation, LoadedSettings, Settings } from '../settings/settings.ts';

export interface AgorConfig {
  file: string;
  /** Undefined if there is no file yet. */
  text?: string;
  document: Document;
}

export function readAgorConfig({ agorHome }: Settings): AgorConfig {
  return readConfigAt(agorConfigFile(agorHome));
}

export function readConfigAt(file: string): AgorConfig {
  const text = readOperatorFile("Agor's", file);
  try {
    return { file, text, document: parseYaml(text ?? '', { intAsBigInt: true }) };
  } catch (error) {
    throw new Failure(Exit.usage, `Agor's ${file} ${errorText(error)}.`, 'Correct it.');
  }
}

export interface Template {
  text: string;
  /** Without `exec`, signals meant for the launcher stop at the shell. */
  usesExec: boolean;
  /** The words up to and including the launcher's own path. Empty if the template runs something else. */
  launcher: string[];
  args: string[];
  /** Variables that the template sets. */
  env: Record<string, string>;
}

export function readTemplate({ document }: AgorConfig, key = 'executor_command_template'): Template | undefined {
  const text = document.getIn(['execution', key]);
  if (typeof text !== 'string' || text.trim() === '') return undefined;
  const words = splitWords(text) ?? [];
  const isAssignment = (word: string) => /^[A-Za-z_]\w*=/.test(word);
  const end = words.findIndex((word) => !isAssignment(word) && /(^|\/)agor-sandbox(\.cjs)?$/.test(word)) + 1;
  const before = words.slice(0, end);
  return {
    text,
    usesExec: words.find((word) => !isAssignment(word)) === 'exec',
    launcher: before.filter((word) => !isAssignment(word) && !/^(exec|(.*\/)?env)$/.test(word)),
    args: end === 0 ? [] : words.slice(end),
    env: Object.fromEntries(
      before.filter(isAssignment).map((word) => [word.slice(0, word.indexOf('=')), word.slice(word.indexOf('=') + 1)]),
    ),
  };
}

/** `args` without each flag that `given` has, and without its values. */
export function withoutFlags(args: string[], given: string[]): string[] {
  const flagOf = (word: string) => (word.startsWith('-e') ? 'env' : /^--(?:no-)?([^=]+)/.exec(word)?.[1]);
  const replaced = new Set(given.flatMap((word) => flagOf(word) ?? []));
  let current: string | undefined;
  return args.filter((word) => {
    current = flagOf(word) ?? current;
    return current === undefined || !replaced.has(current);
  });
}

/** The template's arguments, with each flag that `given` also has replaced by the given one. */
export function overlayArgs(template: Pick<Template, 'args'> | undefined, given: string[]): string[] {
  return [...withoutFlags(template?.args ?? [], given), ...given];
}

/** The settings that Agor's launches get: the template's, under any that were given to this command. */
export function loadLaunches(invocation: Invocation, template: Template | undefined): Promise<LoadedSettings> {
  return invocation.loadWith(overlayArgs(template, invocation.settingsArgv), { ...process.env, ...template?.env });
}

export async function settingsOfLaunches(invocation: Invocation, template: Template | undefined): Promise<Settings> {
  return (await loadLaunches(invocation, template)).settings;
}

export function configuredDaemonUrl({ document }: AgorConfig): string {
  const named = document.getIn(['daemon', 'public_url']);
  return typeof named === 'string'
    ? named.replace(/\/+$/, '')
    : `http://localhost:${document.getIn(['daemon', 'port']) ?? 3030}`;
}

/** This command's state directory, and that of Agor's launches if their template names another. */
export async function stateDirsOf(invocation: Invocation): Promise<string[]> {
  const { settings } = invocation;
  const launches = await settingsOfLaunches(invocation, readTemplate(readAgorConfig(settings)));
  return [...new Set([launches.stateDir, settings.stateDir])];
}
