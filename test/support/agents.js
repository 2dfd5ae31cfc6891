import { existsSync, mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { PROJECT } from './world.js';

export const INSTALLED = join(PROJECT, 'test/agents/node_modules');
const PROGRAMS = {
  claude: `@anthropic-ai/claude-code-linux-${process.arch}/claude`,
  codex: '@openai/codex/bin/codex.js',
};

export function installed(path) {
  if (!existsSync(join(INSTALLED, path))) throw new Error(`${path} is not installed. Run "sh .ci/install --tests".`);
  return join(INSTALLED, path);
}

/** Puts the real `claude` and `codex` on a world's PATH. Returns the folder that holds them. */
export function installAgents(world) {
  mkdirSync(join(world.root, 'bin'), { recursive: true });
  for (const [name, path] of Object.entries(PROGRAMS)) {
    symlinkSync(installed(path), join(world.root, 'bin', name));
  }
  return INSTALLED;
}
