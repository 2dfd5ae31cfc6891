import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { PROJECT, read } from '../support/world.js';

export function filesUnder(folder) {
  const entries = readdirSync(join(PROJECT, folder), { recursive: true });
  return entries.filter((name) => /\.\w+$|file$/.test(name)).map((name) => join(folder, name));
}

export const PAGES = ['README.md', 'CONTRIBUTING.md', 'CHANGELOG.md', ...filesUnder('docs')];
export const textOf = (file) => read(join(PROJECT, file));

const FENCED = /^```(.*)\n([\s\S]*?)^```$/gm;

export const blocksOf = (page) => [...textOf(page).matchAll(FENCED)].map(([, kind, text]) => ({ kind, text }));
export const proseOf = (page) => textOf(page).replace(FENCED, '');
