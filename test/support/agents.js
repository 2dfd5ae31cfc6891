import { existsSync, mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { PROJECT } from './world.js';

export const INSTALLED = join(PROJECT, 'test/agents/node_modules');
const PROGRAMS = {
  claude: `@anthropic-ai/claude-code-linux-${process.arch}/claude`,
  codex: '@openai/codex/bin/codex.js',
  opencode: `opencode-linux-${process.arch}/bin/opencode`,
};

export function installed(path) {
  if (!existsSync(join(INSTALLED, path))) throw new Error(`${path} is not installed. Run "sh .ci/install --tools".`);
  return join(INSTALLED, path);
}

/** Puts real agents on a world's PATH. Returns the folder that holds them. */
export function installAgents(world, names = ['claude', 'codex']) {
  mkdirSync(join(world.root, 'bin'), { recursive: true });
  for (const name of names) symlinkSync(installed(PROGRAMS[name]), join(world.root, 'bin', name));
  return INSTALLED;
}
