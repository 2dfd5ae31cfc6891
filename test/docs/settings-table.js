import { join } from 'node:path';
import { execaSync } from 'execa';
import { importSource } from '../support/source.js';
import { PROJECT, read } from '../support/world.js';

const { optionList } = await importSource('settings/table.ts');
const { HELP_TOPICS, topicOf } = await importSource('cli/help-topics.ts');

export const SETTINGS_PAGE = join(PROJECT, 'docs/reference/settings.md');

const GENERATED = /(?<=<!-- generated .* -->\n)[\s\S]*(?=<!-- end -->)/;

const code = (text) => `\`${text}\``;

function row([, flag, { value, help, env = [], default: usual, isGeneral }]) {
  const name = code([`--${usual === 'on' ? 'no-' : ''}${flag}`, value].filter(Boolean).join(' '));
  const isSaid = value === undefined || usual === undefined || help.includes('default');
  const meaning = isSaid ? help : `${help} (default: ${usual})`;
  return `| ${name}${isGeneral ? ' †' : ''} | ${meaning.replaceAll('*', '\\*')} | ${env.map(code).join(', ')} |`;
}

function section(topic) {
  const rows = optionList().filter(([key]) => topicOf(key) === topic);
  const title = topic[0].toUpperCase() + topic.slice(1);
  return [`## ${title}\n`, '| Flag | Meaning | Variable |', '| --- | --- | --- |', ...rows.map(row)].join('\n');
}

/** The page, with its tables as the source has them now and as the linter lays them out. */
export function settingsPage() {
  const tables = HELP_TOPICS.map(section).join('\n\n');
  const input = read(SETTINGS_PAGE).replace(GENERATED, () => `\n${tables}\n\n`);
  const options = { input, cwd: PROJECT, preferLocal: true, stripFinalNewline: false };
  return execaSync('biome', ['format', '--stdin-file-path', SETTINGS_PAGE], options).stdout;
}
