import { constants } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod/mini';
import { MIB, readText } from '../base/files.ts';
import { parseJson } from '../base/json.ts';
import { canUse } from '../base/paths.ts';

const schema = z.object({ mcpServers: z.record(z.string(), z.unknown()) });

/** The MCP servers that Claude Code has for every project. It keeps them beside its login, in a file that stays out. */
export function claudeServers(home: string): { file: string; names: string[] } {
  const file = join(process.env.CLAUDE_CONFIG_DIR || home, '.claude.json');
  const text = canUse(file, constants.R_OK) ? readText(file, 100 * MIB) : undefined;
  const { mcpServers = {} } = schema.safeParse(parseJson(text ?? '')).data ?? {};
  return { file, names: Object.keys(mcpServers) };
}
