import { homedir } from 'node:os';
import { dirname } from 'node:path';
import { configuredDataHome } from '../agor/locations.ts';
import { Exit, Failure } from '../base/failure.ts';
import { expandPath } from '../base/paths.ts';
import { Redactor } from '../base/redact.ts';
import { readSettingsFile } from './file.ts';
import type { Option, ToPath } from './option.ts';
import type { Settings } from './settings.ts';
import { flagOf, OPTIONS, optionList } from './table.ts';

/** A setting's text, and how an error should name where it came from. */
interface Source {
  values: string[];
  name: string;
  toPath: ToPath;
}

function convert(option: Option, { values, name, toPath }: Source): unknown {
  const schema = option.read(toPath);
  const converted = values.map((value) => {
    const result = schema.safeParse(value);
    if (result.success) return result.data;
    const what = `${name} ${result.error.issues[0]?.message}, but is ${new Redactor().redact(JSON.stringify(value))}.`;
    throw new Failure(Exit.usage, what, 'Correct it; "agor-sandbox --help" lists the settings.');
  });
  return option.split ? converted : converted.at(-1);
}

/** A comma never belongs to a host or to a choice, so those lists may be written with commas anywhere. */
function pieces(option: Option, values: string[], isVariable: boolean): string[] {
  const { split } = option;
  return split && (isVariable || split.test(','))
    ? values.flatMap((value) => value.split(split)).filter(Boolean)
    : values;
}

function asFlags(flag: string, option: Option, value: unknown): string[] {
  if (option.value === undefined) return [`--${value ? '' : 'no-'}${flag}`];
  const items = option.split && Array.isArray(value) ? value : [value];
  return items.flatMap((item) => [`--${flag}`, option.write?.(item) ?? String(item)]);
}

/** Flag, then environment, then file, then default. Also returns those of the first two kinds as flags. */
export async function loadSettings(
  flags: Map<string, string[]>,
  env: NodeJS.ProcessEnv,
): Promise<{ settings: Settings; settingsArgv: string[] }> {
  const home = env.HOME || homedir();
  const fromHere: ToPath = (path) => expandPath(path, home, '.');
  const agorHome = fromHere(env.AGOR_HOME || '~/.agor');
  const named = flags.get('config')?.at(-1);
  const file = fromHere(named ?? OPTIONS.config.default);
  const inFile = await readSettingsFile(file, named !== undefined);
  const fromFile: ToPath = (path) => expandPath(path, home, dirname(file));

  const chosen: Record<string, unknown> = {};
  const settingsArgv: string[] = [];
  for (const [key, option] of optionList()) {
    const flag = flagOf(key);
    const variable = option.env?.find((name) => env[name]?.trim());
    const [onLine, written] = [flags.get(flag), inFile.get(flag)];
    let source: Source;
    if (onLine) source = { values: pieces(option, onLine, false), name: `--${flag}`, toPath: fromHere };
    else if (variable)
      source = { values: pieces(option, [env[variable]?.trim() ?? ''], true), name: variable, toPath: fromHere };
    else if (written)
      source = { values: pieces(option, written, false), name: `"${flag}" in ${file}`, toPath: fromFile };
    else source = { values: option.default === undefined ? [] : [option.default], name: flag, toPath: fromHere };
    chosen[key] = convert(option, source);
    if ((onLine || variable) && key !== 'json' && key !== 'dryRun')
      settingsArgv.push(...asFlags(flag, option, chosen[key]));
  }
  const dataHome = chosen.dataHome ?? (await configuredDataHome(agorHome, home));
  return { settings: { ...chosen, dataHome, home, agorHome } as Settings, settingsArgv };
}
