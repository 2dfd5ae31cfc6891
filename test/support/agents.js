import { existsSync, mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { PROJECT } from './world.js';

const INSTALLED = join(PROJECT, 'test/agents/node_modules');
const PROGRAMS = {
  claude: `@anthropic-ai/claude-code-linux-${process.arch}/claude`,
  codex: '@openai/codex/bin/codex.js',
};

/** Puts the real `claude` and `codex` on a world's PATH. Returns the folder that holds them. */
export function installAgents(world) {
  mkdirSync(join(world.root, 'bin'), { recursive: true });
  for (const [name, path] of Object.entries(PROGRAMS)) {
    if (!existsSync(join(INSTALLED, path))) throw new Error(`${name} is not installed. Run "sh .ci/install --tests".`);
    symlinkSync(join(INSTALLED, path), join(world.root, 'bin', name));
  }
  return INSTALLED;
}
