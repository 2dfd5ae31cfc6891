import { homedir } from 'node:os';
import { dirname } from 'node:path';
import { Exit, Failure } from '../base/failure.ts';
import { expandPath } from '../base/paths.ts';
import { Redactor } from '../base/redact.ts';
import { configuredDataHome } from './agor-config.ts';
import { readSettingsFile, type Written } from './file.ts';
import type { Option, ToPath } from './option.ts';
import { oneOf } from './option.ts';
import { repoPattern } from './repo-pattern.ts';
import type { LoadedSettings, SettingSource, Settings } from './settings.ts';
import { OPTIONS, optionList } from './table.ts';

/** A setting's text, and how an error should name where it came from. */
interface Source {
  values: string[];
  name: string;
  /** What a dry run calls it. The default has none. */
  from?: string;
  toPath: ToPath;
}

export interface BackendChoices {
  names: string[];
  /** Whether a setting is only for other backends. */
  ignores(backend: string, flag: string): boolean;
}

function convert(option: Option, { values, name, toPath }: Source): unknown[] {
  return values.map((value) => {
    const result = option.read(toPath).safeParse(value);
    if (result.success) return result.data;
    const shown = new Redactor().redact(JSON.stringify(option.show?.(value) ?? value));
    throw new Failure(
      Exit.usage,
      `${name} ${result.error.issues[0]?.message}, but is ${shown}.`,
      'Correct it; "agor-sandbox help TOPIC" lists the settings.',
    );
  });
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

/** Every setting that has a value, as it would be typed, by its flag. */
export function flagsOf(settings: Settings): Record<string, string[]> {
  const entries = optionList().flatMap(([key, flag, option]) => {
    const value = settings[key as keyof Settings];
    return value === undefined ? [] : [[flag, asFlags(flag, option, value)]];
  });
  return Object.fromEntries(entries);
}

/**
 * Flag, then environment, then the file's section for a repository, then the rest of the file, then default. Also returns
 * those of the first two kinds as flags.
 */
export async function loadSettings(
  flags: Written,
  env: NodeJS.ProcessEnv,
  backends: BackendChoices,
): Promise<LoadedSettings> {
  const home = env.HOME || homedir();
  const fromHere: ToPath = (path) => expandPath(path, home, '.');
  const agorHome = fromHere(env.AGOR_HOME || '~/.agor');
  const named = flags.get('config')?.at(-1);
  const file = fromHere(named ?? OPTIONS.config.default);
  const { general, repos } = await readSettingsFile(file, named !== undefined);
  const fromFile: ToPath = (path) => expandPath(path, home, dirname(file));

  const inFile = (written: Written, flag: string, place: string, from: string): Source | undefined => {
    const values = written.get(flag);
    return values && { values, name: `"${flag}" in ${place}`, from, toPath: fromFile };
  };
  const givenFor = (flag: string, option: Option): Source | undefined => {
    const [values, variable] = [flags.get(flag), option.env?.find((name) => env[name]?.trim())];
    if (values) return { values, name: `--${flag}`, from: 'flag', toPath: fromHere };
    if (!variable) return undefined;
    return {
      values: pieces(option, [env[variable]?.trim() ?? ''], true),
      name: variable,
      from: variable,
      toPath: fromHere,
    };
  };
  const resolve = (sections: typeof repos) => {
    const chosen: Record<string, unknown> = {};
    const sources: SettingSource[] = [];
    const chosenFlags = new Set<string>();
    for (const [key, flag, option] of optionList()) {
      const given = givenFor(flag, option);
      const fallback = { values: option.default === undefined ? [] : [option.default], name: flag, toPath: fromHere };
      const base: Source = given ?? inFile(general, flag, file, file) ?? fallback;
      const own = sections.flatMap(
        ({ written, place, pattern }) => inFile(written, flag, place, `repos: ${pattern}`) ?? [],
      );
      const used = (option.split ? [base, ...own] : [given ?? own.at(-1) ?? base]).map((source) => ({
        ...source,
        values: option.split ? pieces(option, source.values, false) : source.values,
      }));
      const read = key === 'backend' ? oneOf(...backends.names) : option.read;
      const values = used.flatMap((source) => convert({ ...option, read }, source));
      chosen[key] = option.split ? values : values.at(-1);
      for (const { values, from } of used) {
        const shown = (option.split ? values : values.slice(-1)).map((value) => option.show?.(value) ?? value);
        if (from) sources.push(...shown.map((value) => ({ setting: flag, value, from })));
        if (from && !option.env?.includes(from) && chosen[key]) chosenFlags.add(flag);
      }
    }
    return { ...chosen, sources, chosenFlags: [...chosenFlags] } as Settings;
  };

  const chosen = resolve([]);
  // A slip in one repository's section is reported at once, and not at that repository's next prompt.
  for (const section of repos) resolve([section]);

  const patterns = repos.map(({ pattern, place }) => repoPattern(pattern, place, fromFile));
  const fixed = { dataHome: chosen.dataHome ?? (await configuredDataHome(agorHome, home)), home, agorHome };
  const forRepo = (names: string[]): Settings => ({
    ...resolve(repos.filter((_, index) => names.some((name) => patterns[index]?.test(name)))),
    ...fixed,
    forRepo,
  });
  const settingsArgv = optionList().flatMap(([key, flag, option]) =>
    givenFor(flag, option) &&
    (flags.has(flag) || !backends.ignores(chosen.backend, flag)) &&
    key !== 'json' &&
    key !== 'dryRun'
      ? asFlags(flag, option, chosen[key as keyof Settings])
      : [],
  );
  return { settings: { ...chosen, ...fixed, forRepo }, settingsArgv };
}
