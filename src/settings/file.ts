import { Exit, errorText, Failure } from '../base/failure.ts';
import { readOperatorFile } from '../base/files.ts';
import { nearest } from '../base/nearest.ts';
import { onOff } from './option.ts';
import { flagOf, optionList } from './table.ts';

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
  if (typeof mapping === 'object' && mapping !== null && !Array.isArray(mapping)) return mapping;
  throw new Failure(Exit.usage, `the settings file ${file} is not a list of keys and values.`, fix);
}

/** The file's values as text, by flag name, like those of the command line. */
export async function readSettingsFile(file: string, mustExist: boolean): Promise<Map<string, string[]>> {
  const options = new Map(optionList().map(([key, option]) => [flagOf(key), option]));
  options.delete('config');
  const given = new Map<string, string[]>();
  for (const [key, value] of Object.entries(await readMapping(file, mustExist))) {
    const flag = key === 'no-usai-secret' ? 'usai-secret' : key;
    const option = options.get(flag);
    if (!option) {
      const guess = nearest(key, [...options.keys(), 'no-usai-secret']);
      throw new Failure(Exit.usage, `unknown key "${key.slice(0, 40)}" in ${file}.`, `Did you mean "${guess}"?`);
    }
    const values = [value].flat().filter((item) => ![null, '', '~', 'null'].includes(item));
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
