import * as z from 'zod/mini';
import { Exit, errorText, Failure } from '../base/failure.ts';
import { readOperatorFile } from '../base/files.ts';
import { isMapping } from '../base/json.ts';
import { nearest } from '../base/nearest.ts';
import { textMap } from '../base/record.ts';
import { onOff } from './option.ts';
import { negatedFlags, optionList } from './table.ts';

async function readMapping(file: string, mustExist: boolean): Promise<object> {
  const fix = 'Write one "flag-name: value" on each line, such as "backend: local".';
  const text = readOperatorFile('the settings file', file);
  let mapping: unknown = {};
  try {
    if (text) mapping = (await import('../base/yaml.ts')).parseYamlText(text) ?? {};
  } catch (error) {
    throw new Failure(Exit.usage, `the settings file ${file} ${errorText(error)}.`, fix);
  }
  if (text === undefined && mustExist)
    throw new Failure(Exit.usage, `the settings file ${file} does not exist.`, 'Correct --config.');
  if (mapping === '') return {};
  if (isMapping(mapping)) return mapping;
  throw new Failure(Exit.usage, `the settings file ${file} is not a list of keys and values.`, fix);
}

/** Values as text, by flag name, like those of the command line. */
export type Written = Map<string, string[]>;

const reposSchema = z.record(z.string(), z.union([z.record(z.string(), z.unknown()), z.literal('')]));

export async function readSettingsFile(file: string, mustExist: boolean) {
  const { repos, ...general } = (await readMapping(file, mustExist)) as Record<string, unknown>;
  const sections = reposSchema.safeParse(repos || {}).data;
  if (!sections) {
    const fix = 'Write "repos:", then an indented "acme/app:" line, and its settings indented below that.';
    throw new Failure(Exit.usage, `"repos" in ${file} must map each slug or glob to settings.`, fix);
  }
  return {
    general: readSection(general, file, false),
    repos: Object.entries(sections).map(([pattern, section]) => {
      const place = `"repos: ${pattern}" of ${file}`;
      return { pattern, place, written: readSection(section || {}, place, true) };
    }),
  };
}

function readSection(section: object, file: string, isForRepo: boolean): Written {
  const options = new Map(optionList().map(([, flag, option]) => [flag, option]));
  options.delete('config');
  const given: Written = new Map();
  for (const [key, value] of Object.entries(section)) {
    const flag = negatedFlags().includes(key) ? key.slice('no-'.length) : key;
    const option = options.get(flag);
    if (!option) {
      const guess = nearest(key, [...options.keys(), ...negatedFlags(), ...(isForRepo ? [] : ['repos'])]);
      throw new Failure(Exit.usage, `unknown key "${key.slice(0, 40)}" in ${file}.`, `Did you mean "${guess}"?`);
    }
    if (isForRepo && option.isGeneral) {
      throw new Failure(
        Exit.usage,
        `"${key}" in ${file} cannot differ between repositories.`,
        'Move it out of "repos".',
      );
    }
    const isPairs = flag === 'env' && textMap.safeParse(value).success;
    const listed = isPairs ? Object.entries(value).map((pair) => pair.join('=')) : [value].flat();
    const values = listed.filter((item) => ![null, '', '~', 'null'].includes(item));
    if (values.some((item) => typeof item !== 'string') || (Array.isArray(value) && !option.split)) {
      const shape = option.split ? 'a value or a list of values' : 'a single value';
      throw new Failure(
        Exit.usage,
        `"${key}" in ${file} must be ${shape}.`,
        'If it contains ": " or starts with a bracket, put it in quotes.',
      );
    }
    const negate = (text: string) => {
      const state = onOff().safeParse(text);
      return state.success ? `${!state.data}` : text;
    };
    if (values.length > 0) given.set(flag, flag === key ? values : values.flatMap(negate));
  }
  return given;
}
