import { dirname } from 'node:path';
import { type Document, isMap, isScalar } from 'yaml';
import { overlayArgs, type Template, withoutFlags } from '../../agor/config.ts';
import { makePrivateDir, readOperatorFile, writeAtomic } from '../../base/files.ts';
import { realPath, tryLstat } from '../../base/paths.ts';
import { parseYaml } from '../../base/yaml.ts';
import { flagsOf } from '../../settings/load.ts';
import type { Settings } from '../../settings/settings.ts';
import { optionList } from '../../settings/table.ts';
import { inLineEndsOf } from './apply.ts';

/* The settings that `init` is given, and those of an earlier template, go into the settings file. */

const HEADING = `# The settings of agor-sandbox. Every command reads them, and a change holds from the next prompt on.
# Each key is a flag's name. "agor-sandbox help TOPIC" lists them, and "repos:" sets them for one repository.
`;

/** The first is needed to find the file, and the others are meant for one command. */
const NOT_IN_FILE = ['config', 'dry-run', 'json'];

export function hasAgorsVariable(word: string): boolean {
  return /\{(?!user\})[a-z_]+\}/.test(word);
}

/** The flags that were typed or set by a variable, and so would be lost without the template. */
function givenFlags(values: Record<string, string[]>, argv: string[]): string[] {
  const isGiven = (flag: string) => argv.includes(`--${flag}`) || argv.includes(`--no-${flag}`);
  const isForAgor = (flag: string) => values[flag]?.some(hasAgorsVariable);
  return optionList()
    .map(([, flag]) => flag)
    .filter((flag) => isGiven(flag) && !NOT_IN_FILE.includes(flag) && !isForAgor(flag));
}

function setIn(document: Document, flag: string, words: string[]): void {
  const [, , option] = optionList().find(([, name]) => name === flag) ?? [];
  const values =
    option?.value === undefined ? [String(words[0] === `--${flag}`)] : words.filter((_, index) => index % 2 === 1);
  const node = option?.split ? document.createNode(values, { flow: values.join().length < 80 }) : values[0];
  if (JSON.stringify(document.toJS()?.[flag]) === JSON.stringify(option?.split ? values : values[0])) return;
  document.delete(`no-${flag}`);
  // A switch that is on by default has its help under its other name.
  const about = option?.default === 'on' ? `false: ${option.help}` : option?.help.replace(' (repeats)', '');
  const isEmpty = isMap(document.contents) && document.contents.items.length === 0;
  const described = Object.assign(document.createNode(flag), { commentBefore: ` ${about}`, spaceBefore: !isEmpty });
  document.set(document.has(flag) ? flag : described, node);
}

export interface Move {
  /** The file's new text, if that differs. */
  text?: string;
  /** What is left for the template. */
  template: Pick<Template, 'args' | 'env'>;
}

/** `argv` are the settings that launches are to have, as flags, and `settings` is what they come to. */
export function planMove(settings: Settings, argv: string[], template: Template | undefined, given: string[]): Move {
  const before = readOperatorFile('the settings file', settings.config);
  const document = parseYaml(before?.trim() ? before : HEADING, { schema: 'failsafe' });
  if (document.contents === null || isScalar(document.contents)) document.contents = document.createNode({});
  const unchanged = document.toString();
  const values = flagsOf(settings);
  const moved = givenFlags(values, argv);
  for (const flag of moved) setIn(document, flag, values[flag] ?? []);

  const flags = moved.map((flag) => `--${flag}`);
  const args = withoutFlags(overlayArgs(template, given), flags);
  const variables = optionList().flatMap(([, flag, { env = [] }]) => (moved.includes(flag) ? env : []));
  const env = Object.entries(template?.env ?? {}).filter(([name]) => !variables.includes(name));
  const text = inLineEndsOf(before, document);
  return {
    text: document.toString() === unchanged ? undefined : text,
    template: { args, env: Object.fromEntries(env) },
  };
}

export function saveSettings({ config }: Settings, text: string): void {
  const target = realPath(config);
  makePrivateDir(dirname(target));
  writeAtomic(target, text, tryLstat(target));
}
